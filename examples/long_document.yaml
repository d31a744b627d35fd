# For your own document: redraft run examples/long_document.yaml --set document=@guide.md > guide.fr.md
name: Document translation
task: "Translate this Markdown into {language}:\n\n{document}"
inputs:
  language: French
  document: Pay the invoice within 30 days, as [the terms](https://example.com/terms) say.
sections: {input: document}
evaluators:
  - {type: preserves, input: document}
  - {type: glossary, input: document, terms: {invoice: facture}}
