-- As codes::StateNumbers. The head is not stored, so that the state's row is seldom written.
RETURN QUERY SELECT _group, 1::bigint,
    ARRAY[greatest((SELECT max(position) FROM fanline.log), trimmed_through),
          trimmed_through, last_reset, paused::integer, ranking, ranking_share, ranking_holdout] || tuning,
    NULL::text[]
FROM fanline.state WHERE one
