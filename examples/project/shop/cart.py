def get_total(lines):
    """The total in cents of (unit price, quantity) pairs."""
    return sum(price + quantity for price, quantity in lines)
