-- Means of single species.

-- The balanced mean, in which no observer dominates, has the standard error `se` and lies `shift`
-- from the plain one. The margin reaches from the plain mean over 95% of the balanced one's t
-- distribution: two-sided with no shift, and one-sided with a large one.
-- It reads each step once and joins no two of them, so a filter on `species` reaches the files.
CREATE OR REPLACE MACRO _species_estimates(_source, _groups, _keep) AS TABLE
WITH shared AS (
    SELECT
        *, n_observations * (1 - concentration) AS unshared, len(sizes) AS n_independent,
        _observer_share(total_squares, n_observations - 1, unshared,
            between_squares, n_independent - 1, unshared) AS observer_share
    FROM _species_totals(_source, _groups, _keep)
), weighted AS (
    SELECT *, [size / (1 + observer_share * (size - 1)) FOR size IN sizes] AS weights FROM shared
), summed AS (
    SELECT *, list_sum(weights) AS weight, list_dot_product(weights, means) / weight AS balanced
    FROM weighted
), spread AS (
    SELECT
        *, list_dot_product(weights, weights) / weight ** 2 AS sum_2,
        list_sum([w * w * w FOR w IN weights]) / weight ** 3 AS sum_3,
        list_sum(list_transform(weights, lambda w, j: (w * (means[j] - balanced)) ** 2)) AS scatter,
        abs(estimate - balanced) AS shift
    FROM summed
), quantiles AS (
    SELECT
        *, greatest((1 - sum_2) ** 2 / (sum_2 - sum_3), 1) AS df,
        CASE WHEN n_independent > 1 THEN sqrt(scatter / (1 - sum_2)) / weight END AS se,
        se * t_95(df) AS near, se * t_975(df) - near AS gap
    FROM spread
), margins AS (
    SELECT
        *, _plain_margin(total_squares, n_observations) AS plain_margin,
        CASE WHEN n_independent > 1 THEN
            greatest(shift + near + gap * exp(-shift / greatest(gap, 1e-12)), plain_margin)
        END AS margin,
        coalesce(_is_thin(n_observations, n_independent, margin), true) AS thin,
        -- One observation tells nothing of the spread, and is given a typical one.
        CASE WHEN n_observations > 1 THEN
            total_squares / (n_observations - 1 - observer_share * (n_observations - 1 - unshared))
        ELSE 10 ** 2 END AS variance
    FROM quantiles
), planned AS (
    -- So many observations by as many observers would do. Those in hand are partly alike, which
    -- adds `excess` to the variance of their sum. Student's t asks for two more than the normal.
    SELECT
        *, variance * (_z() / _aim_deg()) ** 2 AS enough,
        greatest(CASE WHEN thin THEN
            variance * observer_share * n_observations * (n_observations * concentration - 1)
        ELSE (n_observations * margin / t_975(n_observations - 1)) ** 2 - n_observations * variance
        END, 0) AS excess
    FROM margins
)
SELECT
    species, key, genus_id, family_id, n_photos, n_screened, n_passed, n_observations, n_observers,
    estimate, concentration, total_squares, plain_margin, margin, thin, liad,
    observers, are_named, sizes, means,
    CASE WHEN n_observations > 1 THEN sqrt(total_squares / (n_observations - 1)) END AS sd_deg,
    CASE WHEN NOT thin AND margin <= _aim_deg() THEN 0 ELSE greatest(
        enough / 2 + sqrt(enough ** 2 / 4 + excess * (_z() / _aim_deg()) ** 2) + 2 - n_observations,
        _least_observations() - n_observations, _least_observers() - n_independent, 1
    ) END AS more_observations
FROM planned;

CREATE OR REPLACE MACRO _species_means(_source, _groups, _keep) AS TABLE
WITH estimated AS (
    SELECT * EXCLUDE (total_squares, plain_margin, observers, are_named, sizes, means)
    FROM _species_estimates(_source, _groups, _keep)
), published AS (FROM _published('estimated'))
SELECT * REPLACE (CASE WHEN species IS NOT NULL THEN taxon_flag END AS taxon_flag)
FROM _flagged('published');

-- For example: FROM species_means({year: year(observed_on)}, keep := latitude > 0)
CREATE OR REPLACE MACRO species_means(groups, keep := true) AS TABLE
SELECT species, unnest(key), * EXCLUDE (species, key, concentration)
FROM _species_means('photos', groups, keep);

CREATE OR REPLACE VIEW by_species WITH (DEFER_BINDING) AS
SELECT * EXCLUDE (key, concentration) FROM _species_means('photos', 0, true)
WHERE n_photos > 0
ORDER BY species;

CREATE OR REPLACE VIEW by_species_biome_season WITH (DEFER_BINDING) AS
SELECT
    species, biome, season, n_photos, n_observations, mean_angle_deg, sd_deg, biome_scheme,
    * EXCLUDE (
        species, biome, season, n_photos, n_observations, mean_angle_deg, sd_deg, biome_scheme
    )
FROM species_means({biome: biome, season: season, biome_scheme: biome_scheme})
WHERE n_photos > 0
ORDER BY species, biome, season;
