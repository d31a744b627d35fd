# The result is JSON that fits the schema, ready for `jq`.
name: Invoice extraction
task: "Extract the invoice from this email: {email}"
inputs:
  email: Invoice 2291 for 3 desk lamps comes to 149.70 euros. Please pay by 5 March 2027.
evaluators:
  - type: json
    schema:
      type: object
      required: [number, total, currency, due]
      additionalProperties: false
      properties:
        number: {type: integer}
        total: {type: number}
        currency: {enum: [EUR, USD]}
        due: {type: string, format: date}
