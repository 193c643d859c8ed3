from threadpoolctl import threadpool_info, threadpool_limits

from datablame.numerics.threads import on_all_cores, one_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_the_last_to_leave_gives_blas_its_threads_back():
    with threadpool_limits(2, "blas"):
        first, second = one_thread(), one_thread()
        assert first.__enter__() == second.__enter__() == 2
        first.__exit__(None, None, None)
        assert on_all_cores(lambda _: blas_threads(), [0, 1]) == [{1}, {1}]
        second.__exit__(None, None, None)
        assert blas_threads() == {2}
