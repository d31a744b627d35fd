# Each factual claim is looked up in the sources. Give `claims` some `tools` to search the web instead.
name: Research report
task: |
  Write a report of three sentences on the Hubble Space Telescope, from these notes:
  {notes}
inputs:
  notes: {file: files/hubble.txt}
evaluators:
  - {type: length, max_words: 90}
  - {type: claims, sources: ["{notes}"]}
