import gc


def pytest_collection_finish():
    """The imported libraries hold about a million objects, which every full garbage collection would visit again."""
    gc.collect()
    gc.freeze()
