-- Least-squares means of genotypes, with fixed effects of blocks and days.
--
-- `_source` has a row for each plot and day: fit, genotype, plot, block, day and value. Each `fit`
-- is analysed alone. A plot's days share a weight of 1, and the error is that between plots.

CREATE OR REPLACE MACRO _most_effects() AS 600;  -- blocks and days; time grows with their cube

-- One step of Gauss-Jordan inversion in place, for row `i`. An effect that the earlier ones already
-- explain has a pivot of 0, and is skipped.
CREATE OR REPLACE MACRO _eliminated(cells, i, pivots, k, factor, divisor) AS CASE
    WHEN divisor < 1e-8 OR factor = 0 THEN cells
    WHEN i = k THEN list_transform(cells, lambda x, j: if(j = k, 1, x) / divisor)
    ELSE list_transform(
        list_zip(cells, pivots),
        lambda x, j: if(j = k, -factor, x[1] * divisor - factor * x[2]) / divisor
    )
END;

CREATE OR REPLACE MACRO _adjusted_means(_source) AS TABLE
WITH RECURSIVE visits AS MATERIALIZED (
    SELECT
        fit, genotype, plot, value,
        1 / count(*) OVER (PARTITION BY fit, plot) AS weight,
        dense_rank() OVER (PARTITION BY fit ORDER BY block) AS block_effect,
        dense_rank() OVER (PARTITION BY fit ORDER BY day) AS day_number
    FROM query_table(_source)
),
fits AS MATERIALIZED (
    SELECT fit, max(block_effect) AS n_blocks, n_blocks + max(day_number) AS n_effects
    FROM visits GROUP BY fit HAVING n_effects <= _most_effects()
),
plots AS MATERIALIZED (
    SELECT fit, genotype, plot, block_effect, avg(value) AS value FROM visits GROUP BY ALL
),
genotypes AS MATERIALIZED (
    SELECT fit, genotype, count(*) AS n_plots, avg(value) AS plain FROM plots GROUP BY ALL
),

-- The design: how much of effect `i` is in each visit, each plot, and each genotype's plain mean.
in_visits AS MATERIALIZED (
    SELECT visits.*, unnest([block_effect, n_blocks + day_number]) AS i
    FROM visits JOIN fits USING (fit)
),
in_plots AS MATERIALIZED (SELECT fit, genotype, plot, i, sum(weight) AS share FROM in_visits GROUP BY ALL),
in_genotypes AS MATERIALIZED (
    SELECT fit, genotype, i, n_plots, sum(share) / n_plots AS share
    FROM in_plots JOIN genotypes USING (fit, genotype) GROUP BY fit, genotype, i, n_plots
),

-- The normal equations with the genotypes absorbed, and their part that lies between plots.
normal AS MATERIALIZED (
    SELECT fit, i, j, sum(total) AS total, sum(between_plots) AS between_plots FROM (
        SELECT fit, a.i, b.i AS j, a.weight AS total, 0 AS between_plots
        FROM in_visits a JOIN in_visits b USING (fit, plot, day_number)
        UNION ALL
        SELECT fit, a.i, b.i, 0, a.share * b.share FROM in_plots a JOIN in_plots b USING (fit, plot)
        UNION ALL
        SELECT fit, a.i, b.i, -a.n_plots * a.share * b.share AS absorbed, absorbed
        FROM in_genotypes a JOIN in_genotypes b USING (fit, genotype)
    ) GROUP BY ALL
),
right_side AS (
    SELECT fit, i AS j, sum(weight * (value - plain)) AS total
    FROM in_visits JOIN genotypes USING (fit, genotype) GROUP BY ALL
),
inverting(fit, i, steps_left, k, cells, is_solved) AS (
    SELECT fit, i, any_value(n_effects), 1, list(coalesce(total, 0) ORDER BY j), false
    FROM (
        SELECT *, unnest(range(1, n_effects + 1)) AS j
        FROM (SELECT *, unnest(range(1, n_effects + 1)) AS i FROM fits)
    ) LEFT JOIN normal USING (fit, i, j)
    GROUP BY fit, i
    UNION ALL
    SELECT
        fit, i, steps_left - 1, k + 1, _eliminated(cells, i, pivots, k, factor, divisor),
        is_solved OR (i = k AND divisor >= 1e-8)
    FROM (SELECT *, cells[k] AS factor FROM inverting WHERE steps_left > 0)
    JOIN (SELECT fit, cells AS pivots, cells[k] AS divisor FROM inverting WHERE i = k) USING (fit)
),
inverted AS MATERIALIZED (FROM inverting WHERE steps_left = 0),
solved_rows AS MATERIALIZED (
    SELECT a.*, b.is_solved AS is_inverse
    FROM (
        SELECT fit, i, generate_subscripts(cells, 1) AS j, unnest(cells) AS cell
        FROM inverted WHERE is_solved
    ) a JOIN inverted b ON (a.fit, a.j) = (b.fit, b.i)
),
inverse AS MATERIALIZED (FROM solved_rows WHERE is_inverse),
effects AS MATERIALIZED (
    SELECT fit, i, sum(cell * total) AS effect FROM inverse JOIN right_side USING (fit, j) GROUP BY ALL
),

-- The effects could move along this direction and fit as well; sqrt(1 + pi * i) mixes all such
-- directions. Two genotypes can be compared only if it moves both alike.
unknown AS (
    SELECT fit, i, sqrt(1 + pi() * i) AS drift FROM inverted WHERE NOT is_solved
    UNION ALL
    SELECT fit, i, -sum(cell * sqrt(1 + pi() * j)) FROM solved_rows WHERE NOT is_inverse GROUP BY ALL
),
drifts AS (
    SELECT fit, genotype, sum(share * drift) AS drift
    FROM in_genotypes JOIN unknown USING (fit, i) GROUP BY ALL
),
-- Means are given for the set of comparable genotypes that has most of the plots, if there is one.
compared_plots AS MATERIALIZED (
    SELECT *, 1 / count(*) OVER (PARTITION BY fit, block_effect) AS weight FROM (
        SELECT *, count(*) OVER (PARTITION BY fit) AS n_all FROM plots JOIN drifts USING (fit, genotype)
        QUALIFY abs(drift - quantile_disc(drift, 0.5) OVER (PARTITION BY fit)) < 1e-7
    )
    QUALIFY 2 * count(*) OVER (PARTITION BY fit) > n_all
),
compared AS MATERIALIZED (FROM in_genotypes SEMI JOIN compared_plots USING (fit, genotype)),

-- Means are stated for the `standard`, in which each block counts alike. The heritability needs
-- them about their own `centre`.
origins AS MATERIALIZED (
    SELECT * REPLACE (2 * share / sum(share) OVER (PARTITION BY fit, origin) AS share) FROM (
        SELECT fit, 'standard' AS origin, i, sum(weight * share) AS share
        FROM in_plots JOIN compared_plots USING (fit, plot) GROUP BY ALL
        UNION ALL
        SELECT fit, 'centre', i, sum(share) FROM compared GROUP BY ALL
    )
),
pulls AS MATERIALIZED (
    SELECT fit, origin, inverse.i, sum(cell * share) AS pull
    FROM inverse JOIN (SELECT * RENAME (i AS j) FROM origins) USING (fit, j) GROUP BY ALL
),
of_origins AS (
    SELECT fit, origin, sum(share * effect) AS effect, sum(share * pull) AS square
    FROM origins LEFT JOIN effects USING (fit, i) LEFT JOIN pulls USING (fit, origin, i) GROUP BY ALL
),
squares AS (
    SELECT a.fit, genotype, sum(a.share * b.share * cell) AS square
    FROM compared a JOIN compared b USING (fit, genotype)
    JOIN inverse ON (inverse.fit, inverse.i, inverse.j) = (a.fit, a.i, b.i)
    GROUP BY ALL
),
-- `spread` is the variance of the adjustment, in units of a plot's.
adjustments AS (
    SELECT
        fit, genotype, origin,
        coalesce(any_value(o.effect) - coalesce(sum(share * e.effect), 0), 0) AS adjustment,
        coalesce(any_value(o.square), 0) + coalesce(any_value(s.square), 0)
            - 2 * coalesce(sum(share * pull), 0) AS spread
    FROM compared JOIN of_origins o USING (fit)
    LEFT JOIN effects e USING (fit, i)
    LEFT JOIN pulls USING (fit, origin, i)
    LEFT JOIN squares s USING (fit, genotype)
    GROUP BY fit, genotype, origin
),

levelled_plots AS (
    SELECT fit, genotype, plot, any_value(value) - coalesce(sum(share * effect), 0) AS value
    FROM plots JOIN in_plots USING (fit, genotype, plot) LEFT JOIN effects USING (fit, i)
    GROUP BY fit, genotype, plot
),
errors AS (
    SELECT fit, n_spare - coalesce(n_spent, 0) AS df, if(df > 0.999, squares / df, NULL) AS variance
    FROM (
        SELECT fit, sum(n - 1) AS n_spare, sum(n * variance) AS squares FROM (
            SELECT fit, genotype, count(*) AS n, var_pop(value) AS variance
            FROM levelled_plots GROUP BY ALL
        ) GROUP BY fit
    ) LEFT JOIN (
        SELECT fit, sum(cell * between_plots) AS n_spent
        FROM inverse JOIN normal USING (fit, i, j) GROUP BY fit
    ) USING (fit)
),
means AS MATERIALIZED (
    SELECT *, plain + adjustment AS mean
    FROM adjustments JOIN genotypes USING (fit, genotype) JOIN errors USING (fit)
),
-- The share of the means' variance that is not error. In a balanced trial it is 1 - 1 / F.
heritabilities AS (
    SELECT
        fit,
        avg(variance / n_plots) + sum(variance * spread) / (count(*) - 1) AS error,
        CASE WHEN error IS NOT NULL AND var_samp(mean) > 1e-12
            THEN greatest(0, 1 - error / var_samp(mean)) END AS heritability
    FROM means WHERE origin = 'centre' GROUP BY fit
)
SELECT
    fit, genotype, g.plain, mean,
    sqrt(variance * (1 / g.n_plots + spread)) AS se,
    t_975(greatest(df, 1)) * se AS margin,
    if(mean IS NULL, NULL, heritability) AS heritability,
    CASE
        WHEN n_effects IS NULL THEN 'too_many_blocks'
        WHEN mean IS NULL THEN 'confounded'
        WHEN se IS NULL THEN 'unreplicated'
    END AS caveat
FROM genotypes g
LEFT JOIN fits USING (fit)
LEFT JOIN (FROM means WHERE origin = 'standard') USING (fit, genotype)
LEFT JOIN heritabilities USING (fit);
