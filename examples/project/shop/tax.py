RATE_PERCENT = 20


def add_tax(cents):
    return cents * RATE_PERCENT // 100
