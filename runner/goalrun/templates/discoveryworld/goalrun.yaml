agent_scores: 3  # a sandboxed agent may debug on slices
