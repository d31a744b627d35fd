# Code that must pass tests, a linter and a complexity limit, all in a sandbox.
# It needs pytest and ruff beside Redraft, as `scripts/run` provides.
name: Min-stack
task: >
  Write a Python class MinStack with push(value), pop(), top() and get_min(), each in constant time.
  pop returns the value that it removes. pop, top and get_min raise IndexError when the stack is empty.
evaluators:
  - type: command
    name: tests
    run: pytest -q --junitxml=report.xml
    draft_as: min_stack.py
    files: {test_min_stack.py: {file: files/min_stack_checks.py}}
    junit: report.xml
  - type: command
    name: ruff
    run: ruff check --select E4,E7,E9,F,B min_stack.py
    draft_as: min_stack.py
  - type: command
    name: complexity
    description: Keep each method's cyclomatic complexity at 4 or less.
    run: ruff check --select C90 --config lint.mccabe.max-complexity=4 min_stack.py
    draft_as: min_stack.py
