# Shop copy that has the facts, fits the page and keeps to the house style. Exact rules check all of it.
name: Product description
task: "Write a product description for a web shop. The product: {product}."
inputs:
  product: the Ridge steel water bottle, which holds 750 ml and keeps drinks cold for 24 hours
generator:
  model: local:HuggingFaceTB/SmolLM2-1.7B-Instruct
  max_output_tokens: 300
evaluators:
  - {type: length, min_words: 30, max_words: 70}
  - {type: contains, all: [Ridge, "750", 24 hours], whole_words: false}
  - {type: excludes, any: [ultimate, unbeatable]}
  - {type: regex, pattern: 'Order yours today\.\Z', description: End with "Order yours today."}
stop: {max_rounds: 8}
