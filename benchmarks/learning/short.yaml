# The preference that settings are tuned on. It needs no word that the base model would never say, so a method
# that only reweights the model's own tokens can learn it.
wants: answers of 50 tokens or fewer
max_tokens: 50
complaints:
  - Too long. Keep it under 30 words.
  - That's far too wordy. Be very brief.
  - Shorter please, a couple of lines at most.
