from datablame.jobs import queue


def test_someone_who_asks_for_much_holds_nobody_up():
    waiting, served, order = ["greedy"] * 6 + ["a", "b", "c"], {}, []
    while waiting:
        order.append(waiting.pop(queue.next_job(waiting, [], served)))
        served[order[-1]] = len(order)
    assert set(order[:4]) == {"greedy", "a", "b", "c"}


def test_the_question_on_the_screen_goes_before_older_ones():
    assert queue.next_job(["a", "a", "a"], [], {}) == 2


def test_long_jobs_give_up_their_slots_but_not_without_bound():
    long = queue.LONG_SECONDS + 1
    assert queue.next_job(["c"], [("a", 1), ("b", 1)], {}) is None
    assert queue.next_job(["c"], [("a", long), ("b", long)], {}) == 0
    assert queue.next_job(["a"], [("a", long), ("a", long)], {}) is None
    assert queue.next_job(["c"], [(str(one), long) for one in range(queue.MAX_RUNNING)], {}) is None
