# What OpenClaw 2026.9.6 adds to a conversation, and how its background calls look.
# Files named in session.client_profiles have the same keys, and add to these lists.
# A pattern looks back for the start of its line, because a leading ^ is tried at every character of a long prompt.

session_headers:
  - x-session-affinity
  - session_id

session_suffix:
  - ':\d+$'  # rises on compaction and on reset

session_in_prompt:
  - '(?m)Runtime:(?<=^Runtime:) agent=.*?\bsessionId=([^\s|]+)'

client_text:
  - '(?s)<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*?(?:<<<END_OPENCLAW_INTERNAL_CONTEXT>>>|\Z)'
  - '(?m)Runtime:(?<=^Runtime:) agent=.*'
  - '(?m)\[(?<=^\[)[A-Z][a-z]{2} \d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?(?: [^\]\n]{1,40})?\] ?'
  - '(?s)\AThe conversation history before this point was compacted(?:.*</summary>|.*)'
  - '(?m)\[(?<=^\[)Queued user message from .*'
  - '(?m)Continue(?<=^Continue) the current task from the existing transcript.*'
  - '(?m)The previous(?<=^The previous) attempt did not produce .*'
  - '(?m)/(?<=^/)(?:compact|new|reset)[ \t]*$'

side_user:
  - '^Follow the heartbeat monitor'
  - '^\[OpenClaw heartbeat poll\]'
  - '^Pre-compaction memory flush\.'
  - '^\[cron:'

side_system:
  - '^You are a context summarization assistant'
  - '^Generate a concise session title'
  - '^Write an Activity recap'

side_session:
  - '^openclaw-cron-'

silent_reply:
  - '^NO_REPLY$'
