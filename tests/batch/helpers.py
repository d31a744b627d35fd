import csv


async def run_batch(client, *arguments, **options):
    """Its summary, and the result of each row."""
    batch = await client.batch(*arguments, **options)
    return await batch.result(), [row for _, row in batch.rows()]


def list_runnable_rows(store):
    return [row for page in store.iter_pages() for row in page.rows]


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def count_billed_tokens(model):
    return sum(request.usage.total_tokens for request in model.requests)
