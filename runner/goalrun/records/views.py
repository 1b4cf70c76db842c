"""The views over the DuckDB tables."""

# In SQL that DuckDB 1.0 also reads.
VIEWS = {
    "kept": "SELECT * FROM trials WHERE status = 'kept' ORDER BY trial",
    "best_so_far": """
        SELECT trial, cycle, epoch, status, composite,
            arg_max(composite, trial) FILTER (status = 'kept') OVER (ORDER BY trial) AS best
        FROM trials ORDER BY trial""",
    "category_scores": """
        SELECT cycle, epoch, unnest(map_keys(categories)) AS category, unnest(map_values(categories)) AS score
        FROM cycles""",
    "failures": """
        SELECT status, coalesce(rule, split_part(reason, chr(10), 1)) AS kind, count(*) AS trials,
            min(trial) AS first_trial
        FROM trials WHERE status IN ('failed', 'rejected') GROUP BY 1, 2 ORDER BY 3 DESC, 4""",
    "spend": """
        SELECT role, model, sum(calls)::BIGINT AS calls, sum(prompt_tokens)::BIGINT AS prompt_tokens,
            sum(reply_tokens)::BIGINT AS reply_tokens, sum(dollars) AS dollars
        FROM (SELECT 'proposer' AS role, model, 1 AS calls, prompt_tokens, reply_tokens, dollars
            FROM model_calls
            UNION ALL SELECT role, model, calls, prompt_tokens, reply_tokens, dollars FROM relayed_calls)
        GROUP BY 1, 2 ORDER BY 1, 2""",
}
