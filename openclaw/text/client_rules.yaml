# What clients add to a conversation, and how their background calls look. docs/clients.md explains the keys.
# Files named in session.client_profiles have the same keys, and add to these lists.
# Every user message of every request is searched, so a pattern begins with \A or with plain text, and then looks
# back for the start of its line. It never searches for an end that may be missing without also accepting \Z.

session_headers:
  - x-session-affinity  # OpenClaw, opencode
  - session_id
  - session-id  # Codex
  - x-claude-code-session-id
  - x-openwebui-chat-id

session_suffix:
  - ':\d+$'  # OpenClaw's rises on compaction and on reset

session_in_prompt:
  - '(?m)Runtime:(?<=^Runtime:) agent=.*?\bsessionId=([^\s|]+)'

system_noise:
  - '\Ax-anthropic-billing-header:.*\n?'  # Claude Code's differs between chats

summary:
  - '(?s)The conversation history before this point was compacted(?:.*</summary>|.*)'  # OpenClaw
  - |-  # Claude Code, whose summary may share a message with the person's words
    (?sx) This\ session\ is\ being\ continued\ from\ a\ previous\ conversation
    (?: .*</local-command-stdout>
      | .*\n(?:Continue\ the\ conversation\ from\ where|Recent\ messages\ are\ preserved
              |If\ you\ need\ specific\ details\ from\ before)[^\n]*
      | .* )
  - '(?s)\AAnother language model started to solve this problem.*'  # Codex
  - '(?s)\A\[CONTEXT (?:COMPACTION|SUMMARY)(?:.*--- END OF CONTEXT SUMMARY[^\n]*|.*)'  # Hermes
  - '\A\[PRIOR CONTEXT — [^\n]*\n'  # these two go around a message that it joins its summary to
  - '(?s)\n\n\[END OF PRIOR CONTEXT — .*'
  - '(?s)\AI spoke to you previously about a number of things\.\n.*'  # aider

summary_request:
  - '\AWhat did we do so far\?\Z'  # opencode

client_text:
  # aider's rules for the reply. This comes first, while the last line break is still there.
  - |-
    (?sx) \n\n
    (?: To\ suggest\ changes\ to\ a\ file\ you\ MUST | \#\ \*SEARCH/REPLACE\ block\*\ Rules:
      | \#\ File\ editing\ rules: | \#\ V4A\ Diff\ Format\ Rules: | NEVER\ RETURN\ CODE!
      | You\ are\ diligent\ and\ tireless! | Pay\ careful\ attention\ to\ the\ scope\ of\ the\ user's
      | Reply\ in\ [^\n.]{1,30}\.\n+\Z
      | Here\ is\ the\ content\ of\ https?://\S+:\n
      | ---\ Attached\ Context\ ---  # Hermes
    ) .*
  # OpenClaw
  - '(?s)<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*?(?:<<<END_OPENCLAW_INTERNAL_CONTEXT>>>|\Z)'
  - '(?m)\[(?<=^\[)[A-Z][a-z]{2} \d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?(?: [^\]\n]{1,40})?\] ?'
  - '(?m)System(?<=^System)(?: \(untrusted\))?: \[\d.*'
  - |-  # what it knows of a channel's message, with what others said before it
    (?sx) \A
    (?: Delivery:\ [^\n]*`message`\ tool[^\n]*\s*
      | (?:Context:|Untrusted\ context\ [^\n]*)\n<active_memory_plugin>.*?(?:</active_memory_plugin>|\Z)\s*
      | [^\n]{1,200}? (?:⟦openclaw:ctx⟧|\(untrusted[^\n)]{0,60}\):) \n (?:```json\n.*?(?:\n```|\Z)|.*?(?:\n\n|\Z)) \s*
      | \[(?:WebChat|WhatsApp|Telegram|Signal|Slack|Discord|Google\ Chat|iMessage|Teams|Matrix|Zalo)\ [^\]\n]{1,200}\]
    )++
  - '(?s)\n(?:Context: ⟦openclaw:ctx⟧|Untrusted context \(metadata).*'
  - '(?m)\[(?<=^\[)message_id: [^\]\n]{1,200}\]$'
  # What stands before the person's words
  - |-
    (?sx) \A
    (?: \#\#\#\ Task:\s+Respond\ to\ the\ user\ query (?:.*</context>|.*)  # Open WebUI
      | \#\ AGENTS\.md\ instructions (?:.*</INSTRUCTIONS>|.*)  # Codex
      | \#\ (?:Context\ from\ my\ IDE|Files\ mentioned\ by\ the\ user) (?:.*\#\#\ My\ request[^\n]*|.*)
      | Attached\ document\(s\):\n```md (?:.*\n```|.*)  # LibreChat
      | \[System\ note:.*?(?:\](?=\n|\Z)|\Z)  # Hermes
      | \[The\ user\ (?:sent|attached)\ an?\ .*?(?:\](?=\n|\Z)|\Z)
    )
  # What opencode puts around words that the person typed while the model worked
  - '(?s)\A<system-reminder>\nThe user sent the following message:\n(?=.*\n\nPlease address this message and)'
  - '\n\nPlease address this message and continue with your tasks\.\n</system-reminder>'
  # The same for Claude Code
  - '\A<system-reminder>\nThe user sent a new message while you were working:\n'
  - '\n\n(?:IMPORTANT: After completing your current task|This is how Claude Code surfaces)[^<]{0,500}</system-reminder>'
  # The prompt that one of Claude Code's commands stands for
  - '(?sm)<command-message>(?<=^<command-message>)[^\n]*\n<command-name>.*'
  # Tagged blocks of any client: reminders, context, documents, and the commands that it ran itself
  - |-
    (?sx) < (?: (?<![^\n>]<) | (?<=\ \ <) | (?=[\w-]{1,40}>\n) )
    ( (?:[\w-]{1,30}[_-])? (?:reminder|context|documents?)
    | [\w-]{1,30}[_-] (?:notification|instructions|details|content|memories|hook)
    | (?:local-command|command|bash|ide)[_-][\w-]{1,30}
    | attached_files | attachments? | (?:web_)?search_results | sources | knowledge | memories
    | teammate-message
    | turn_aborted | user_shell_command | user_action | skill | hook_prompt | recommended_plugins
    ) (?:\ [^>\n]{0,500})? >
    (?!\s{0,9}This\ is\ a\ side\ question)  # left for side_user
    .*? (?:</\1>|\Z)
  - '<system-reminder>(?!\s{0,9}This is a side question)[^<]*</system-reminder>'  # within a line
  # Whole messages
  - |-
    (?sx) \A
    (?: I\ have\ \*added\ these\ files\ to\ the\ chat\* | These\ files\ have\ been\ \*added  # aider
      | I\ committed\ the\ changes\ with\ git\ hash | I\ (?:updated|edited)\ the\ files(?:\ myself)?\.\Z
      | I\ am\ not\ sharing\ (?:any\ files\ that\ you\ can\ edit|the\ full\ contents\ of\ any\ files)
      | Don't\ try\ and\ edit\ any\ existing\ code\ without\ asking\ me\ to\ add
      | Here\ are\ (?:summaries\ of\ some\ files\ present|some\ READ\ ONLY\ files)
      | I\ am\ working\ with\ you\ on\ code\ in\ a\ git\ repository\.\nHere\ are
      | I\ switched\ to\ a\ new\ code\ base\.\ Please\ don't | I\ added\ these\ files\ to\ the\ chat:
      | Here\ is\ the\ content\ of\ https?://\S+:\n | I've\ written\ your\ instructions\ in\ comments
      | \^C\ KeyboardInterrupt | I\ made\ those\ changes\ to\ the\ files\.\Z | I\ did\ `git\ reset\ --hard
      | \[SYSTEM\ NOTIFICATION | Base\ directory\ for\ this\ skill: | Tool\ loaded\.\Z  # Claude Code
      | Continue\ from\ where\ you\ left\ off\.\Z
      | \[IMPORTANT:\ (?:Background\ process|MCP\ servers|The\ user\ has\ invoked)  # Hermes
      | \[ASYNC\ DELEGATION | \[Continuing\ toward\  | \[Your\ active\ task\ list
      | Continue\ if\ you\ have\ next\ steps | The\ previous\ request\ exceeded\ the\ provider's  # opencode
      | The\ following\ tool\ was\ executed\ by\ the\ user | Summarize\ the\ task\ tool\ output\ above
      | Attached\ media\ from\ tool\ result:
      | Continue\ working\ toward\ the\ active\ thread\ goal | Warning:\ apply_patch\ was\ requested  # Codex
      | \[TASK\ RESUMPTION\](?!.*<user_message>)  # Cline
    ) .*
  # opencode's attached files
  - '(?sm)Called the (?<=^Called the )Read tool with the following input: .*'
  # Open WebUI's instructions for running code
  - '(?sm)\n#### (?:Tools Available|Code Interpreter)$.*'
  # Single lines
  - '(?m)Runtime:(?<=^Runtime:) agent=.*'
  - '(?m)\[(?<=^\[)(?:Queued user message from .*|Request interrupted[^\]\n]{0,200}\]|Note: model was just switched.*)'
  - '(?m)Continue(?<=^Continue) the current task from the existing transcript.*'
  - '(?m)The previous(?<=^The previous) attempt did not produce .*'
  - '(?m)/(?<=^/)(?:compact|new|reset)[ \t]*$'
  # The gateway's own placeholder for an image or a file
  - '(?m)\[(?<=^\[)[a-z]+ left out: this model reads only text\]$'

# A file that a tool has read may hold these tags too, so each pattern spells out all that comes before its own.
person_text:
  - |-
    (?sx) \A
    (?: <(?:task|user_message|user_query)>  # Cline, Open WebUI
      | (?: \[(?:attempt_completion|ask_followup_question|plan_mode_respond)\b[^\n]*\ Result:(?:\ Done)?\s+ ){1,2}
        (?:The\ user\ has\ [^<]{0,400})? <(?:feedback|answer|user_message)>
      | \[(?:write_to_file|replace_in_file|execute_command)\b[^\n]*\ Result:\s+
        The\ user\ (?:denied|provided)\ [^<]{0,400} <feedback>
      | (?:You\ seem\ to\ be\ having\ trouble|The\ user\ has\ provided\ feedback|\[TASK\ RESUMPTION\])
        [^<]* (?:<response>[^<]*)? <(?:feedback|user_message)>
    )
    (.*?) </(?:task|user_message|user_query|feedback|answer)>

tool_text:
  - |-
    (?sx) \A
    (?: <(?:tool|function)[_-](?:response|results?|output)\b | Observation:  # agents that call tools in plain text
      | <(?:observation|returncode|tool_use_error)> | OBSERVATION: | EXECUTION\ RESULT\ of\ \[ | \[TOOL_RESULT\]
      | exitcode:\ -?\d+\ \(execution
      | (?i:\[?(?:tool|function)\ (?:call\ )?(?:result|output|response)s?(?:\ (?:for|from|of)\ [^\n:]{1,80})?[:\]])
      | \[\w+(?:\ (?:for|in|to)\ .{1,2000}?)?\]\ Result: | \[ERROR\]\ You\ did\ not\ use\ a\ tool  # Cline
      | Tool\ \[\w+\]\ was\ not\ executed | Skipping\ tool\ \[
      | \#\ Fix\ any\ errors\ below | I\ ran\ this\ command:\n\n.*\n\nAnd\ got\ this\ output:  # aider
      | \#\ \d+\ SEARCH/REPLACE\ blocks?\ failed | UnifiedDiffNo | No\ filename\ provided\ before
      | .*\n\^\^\^\ (?:Expected\ `|Bad/missing\ filename) | I\ didn't\ see\ any\ properly\ formatted\ edits
      | \w+\ hook\ feedback: | Output\ token\ limit\ hit | \[Your\ previous\ response\ had\ no  # Claude Code
      | The\ previous\ response\ failed\ to\ produce\ a\ valid\ tool\ call | Your\ tool\ call\ was\ malformed
      | \[System:\  | You\ just\ executed\ tool\ calls\ but\ returned  # Hermes
      | You've\ reached\ the\ maximum\ number\ of\ tool-calling
      | Validation\ feedback:\n | \d+\ validation\ errors?: .* Fix\ the\ errors\ and\ try\ again  # pydantic-ai
    )

client_reply:
  - |-
    (?ix) \A (?:ok|okay|understood|got\ it|noted|acknowledged)
    (?: [.!]? | [,.]\ (?:I\ will|I'll|I\ won't|any\ changes|based\ on\ your).{0,120} ) \Z
  - '\A(?:I see that you interrupted my previous reply|No response requested)\.\Z'  # aider, Claude Code

side_user:
  # OpenClaw
  - '^Follow the heartbeat monitor'
  - '^\[OpenClaw heartbeat poll\]'
  - '^Pre-compaction memory flush\.'
  - '^\[cron:'
  # Claude Code, which may add them to the last user message
  - '(?m)\[(?<=^\[)SUGGESTION MODE:'
  - '(?m)CRITICAL:(?<=^CRITICAL:) Respond with TEXT ONLY'
  - '<system-reminder>\s{0,9}This is a side question'
  - '^(?:This is a side question from the user|The user stepped away and is coming back|You are now acting as the memory)'
  - '^Your task is to create a detailed summary of'
  - '^(?:Web page content:\n---|Perform a web search for the query: )'
  # Codex
  - '^You are performing a CONTEXT CHECKPOINT COMPACTION'
  # Hermes
  - '^Review the conversation above and (?:consider saving to memory|update the skill library|update two things)'
  - '^(?:You are a summarization agent|You are running as Hermes|\[IMPORTANT: You are running as a scheduled cron)'
  # opencode
  - '^Provide a detailed prompt for continuing our conversation'
  # Open WebUI
  - '(?s)^### Task:\s(?:.*<chat_history>|\s*(?:Generate a concise|Generate 1-3|Suggest 3-5|Analyze the chat|You are an autocompletion))'
  - '^(?:Your task is to reflect the speaker|You have been provided with a set of responses from various models)'
  # LibreChat
  - '^(?:Provide a concise, 5-word-or-less title|Analyze this conversation and provide:\s+1\. The detected language)'

side_system:
  - '^You are a context summarization (?:assistant|agent)'  # OpenClaw, opencode
  - '^Generate a concise session title'
  - '^Write an Activity recap'
  - '^You are a title generator'  # opencode
  - '^Generate a short, descriptive title'  # Hermes
  - '(?m)You are (?<=^You are )(?:naming a coding session|a helpful AI assistant tasked with summarizing conversations)'
  - '^You are an expert software engineer that generates concise, one-line Git commit'  # aider
  - '^Act as an expert software developer (?:who edits|and make changes to) source code'  # its architect's editor
  - '^\*Briefly\* summarize this partial conversation'
  - '(?s)^Available Tools:.*Your task is to choose and return the correct tool'  # Open WebUI

side_session:
  - '^openclaw-cron-'

# A subagent's "user" is the model that started it.
side_header:
  - '^x-codex-turn-metadata: .*"request_kind": ?"(?!turn")'
  - '^x-claude-code-request-class: (?!main$)'
  - '^(?:x-openai-subagent|x-claude-code-agent-id|x-parent-session-id): .'

silent_reply:
  - '^NO_REPLY$'
