import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from langgraph_reflexion.core.threads import Batcher


def test_every_caller_gets_its_own_answers_and_waiting_ones_share_a_batch():
    batcher, sizes, arrived = Batcher(8), [], threading.Semaphore(0)

    def serve(batch):
        for _ in range(0 if sizes else 20):
            arrived.acquire()
        sizes.append(len(batch))
        return [-number for number in batch]

    def ask(number):
        arrived.release()
        return batcher.run([number, number + 100], serve)

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(ask, range(20))) == [[-n, -n - 100] for n in range(20)]
    assert (sum(sizes), max(sizes)) == (40, 8)


def test_an_error_reaches_the_caller_and_the_next_batch_works():
    batcher = Batcher(8)
    with pytest.raises(ZeroDivisionError):
        batcher.run([0], lambda batch: [1 / number for number in batch])
    assert batcher.run([2], lambda batch: [1 / number for number in batch]) == [0.5]
