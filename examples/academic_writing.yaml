# Starts from your own draft, and gives the optimizer a standing instruction.
name: Academic writing
task: Write the opening paragraph of a paper on sleep and memory, in an academic register.
draft: >
  Sleep is super important for memory. We kept 40 students up all night
  and they remembered a lot less stuff than the ones who slept!
refinement_instruction: Keep the number of students, add no findings, and use formal wording.
evaluators:
  - {type: excludes, any: [super, stuff, a lot, "!"]}
  - {type: length, max_words: 100}
  - type: judge
    scale: three_level
    criteria: [Has a formal register]
