# The writer reads the job posting with a fetch tool, which examples/redraft.toml declares:
#   redraft run examples/cover_letter.yaml --config examples/redraft.toml --set posting=URL
name: Cover letter
task: Fetch the job posting at {posting}, then write a cover letter for it. About me - {profile}
inputs:
  posting: https://www.python.org/jobs/
  profile: six years of Python; I cut a payment service's latency by 40%.
generator:
  instructions: You are a career coach.
  tools: [web.fetch]
  max_turns: 3
evaluators:
  - {type: length, max_words: 200}
  - {type: regex, pattern: '\ADear ', description: Start with "Dear".}
  - type: judge
    scale: rating
    min_rating: GOOD
    criteria: [Names one concrete achievement, Ends with a call to action]
