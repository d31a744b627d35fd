# A reviewer passes or fails the code, and the writer answers its findings.
name: Java code review
task: Write a short, thread-safe Java class Counter with increment(), decrement() and get().
evaluators:
  - {type: length, max_lines: 40}
  - {type: contains, all: [class Counter]}
  - {type: regex, pattern: '\A(```|import|public|class)[\s\S]*(\}|```)\Z', description: Give the code alone.}
  - type: judge
    name: reviewer
    instructions: You are a senior Java reviewer.
    scale: pass_fail
    criteria: [Is safe under concurrent calls, Keeps its fields private]
stop: {max_rounds: 3}
