branch: goalrun/skill
