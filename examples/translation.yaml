# A weighted mean must reach the threshold, and no criterion may fall below its own minimum.
name: Translation
task: "Translate into {language}: {text}"
inputs:
  language: French
  text: Your order has shipped and will arrive within 3 days.
evaluators:
  - type: judge
    scale: 1-10
    criteria:
      - {name: Accuracy, description: nothing is added or lost, weight: 2, min: 9}
      - {name: Fluency, description: "reads as native {language}", min: 7}
stop: {threshold: 0.85}
