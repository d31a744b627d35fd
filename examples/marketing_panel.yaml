# Three judges with different concerns. Two of them must give at least 8 out of 10.
name: Marketing copy
task: Write two sentences that advertise {product}.
inputs: {product: a folding bicycle for commuters}
evaluators:
  - {type: length, max_words: 50}
  - type: panel
    scale: 1-10
    combine: majority
    criteria: [Makes the reader want the product]
    judges:
      - {name: buyer, instructions: You are a sceptical commuter.}
      - {name: brand, instructions: You are a brand manager who hates clichés.}
      - {name: legal, instructions: You are a lawyer who rejects claims that cannot be proved.}
stop: {threshold: 0.8, plateau: 2}
