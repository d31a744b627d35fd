import pytest
from min_stack import MinStack


def stack_of(*values):
    stack = MinStack()
    for value in values:
        stack.push(value)
    return stack


def test_pop_returns_the_top():
    stack = stack_of(1, 2)
    assert stack.top() == 2
    assert stack.pop() == 2
    assert stack.top() == 1


def test_the_minimum_survives_a_pop_of_its_duplicate():
    stack = stack_of(3, 1, 1)
    stack.pop()
    assert stack.get_min() == 1
    stack.pop()
    assert stack.get_min() == 3


@pytest.mark.parametrize("method", ["pop", "top", "get_min"])
def test_an_empty_stack_raises(method):
    with pytest.raises(IndexError):
        getattr(stack_of(), method)()
