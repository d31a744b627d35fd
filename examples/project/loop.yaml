# redraft run examples/project/loop.yaml --id shop && redraft diff shop
task: The tests fail. Fix the bugs in the shop package.
project: {path: ., edit: ["shop/*.py"], read: [checks.py]}
evaluators:
  - {type: command, run: python -m unittest checks}
