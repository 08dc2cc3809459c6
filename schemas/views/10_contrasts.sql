-- Differences between each pair of levels, a minus b. The counts are of the shared species, on both
-- sides, and `sd_deg` is the spread of their differences. `compared` says whether the comparison
-- is within species or between them. A corrected difference is divided by the audit's slope.

CREATE OR REPLACE MACRO _level_strata(_levels, _keep) AS TABLE
SELECT * REPLACE (NULL::FLOAT[] AS liad)
FROM _strata(_levels, _keep AND status = 'measured' AND species IS NOT NULL)
WHERE key IS NOT NULL;

-- The mean difference over the species that were measured in both.
CREATE OR REPLACE MACRO _within_species(_source) AS TABLE
WITH pairs AS MATERIALIZED (
    SELECT
        hash(a.key, b.key) AS sum_id, a.key AS level_a, b.key AS level_b,
        unnest([a.stratum, b.stratum]) AS stratum, unnest([1, -1]) AS side
    FROM query_table(_source) a
    JOIN query_table(_source) b ON a.species = b.species AND a.key < b.key
), terms AS MATERIALIZED (FROM pairs JOIN query_table(_source) USING (stratum))
SELECT
    level_a, level_b, n_species, n_photos, n_observations, n_observers, mean_a_deg, mean_b_deg,
    estimate, sd_deg, margin, thin, 'within species' AS compared
FROM (SELECT DISTINCT sum_id, level_a, level_b FROM pairs)
JOIN _across_species('terms') USING (sum_id);

CREATE OR REPLACE MACRO _few_levels(_count) AS CASE WHEN _count <= 2000 THEN true ELSE
    error('Over 2,000 levels give too many pairs. Choose some, as with keep := genus = ''Acer''.')
END;

-- The difference of two pooled means. It is taken as if they shared no observer, which errs wide.
CREATE OR REPLACE MACRO _between_species(_source) AS TABLE
WITH visits AS MATERIALIZED (
    SELECT DISTINCT hash(key) AS place, unnest(list_where(observers, are_named)) AS observer
    FROM query_table(_source)
    WHERE (SELECT _few_levels(count(DISTINCT key)) FROM query_table(_source))
), in_common AS (
    SELECT a.place AS one, b.place AS other, count(*) AS in_both
    FROM visits a JOIN visits b ON a.observer = b.observer AND a.place < b.place GROUP BY ALL
), level_means AS MATERIALIZED (
    SELECT *, hash(key) AS place FROM _pooled(_source) QUALIFY _few_levels(count(*) OVER ())
)
SELECT
    a.key AS level_a, b.key AS level_b, a.n_species + b.n_species AS n_species,
    a.n_photos + b.n_photos AS n_photos, a.n_observations + b.n_observations AS n_observations,
    a.n_observers + b.n_observers - coalesce(in_both, 0) AS n_observers,
    a.estimate AS mean_a_deg, b.estimate AS mean_b_deg, a.estimate - b.estimate AS estimate,
    NULL::DOUBLE AS sd_deg, sqrt(a.margin ** 2 + b.margin ** 2) AS margin, a.thin OR b.thin AS thin,
    'between species' AS compared
FROM level_means a JOIN level_means b ON a.key < b.key
LEFT JOIN in_common ON one = least(a.place, b.place) AND other = greatest(a.place, b.place);

CREATE OR REPLACE MACRO _published_differences(_source) AS TABLE
SELECT
    level_a, level_b, n_species, n_photos, n_observations, n_observers, mean_a_deg, mean_b_deg,
    estimate AS difference_deg, sd_deg,
    estimate - margin AS sampling_low_deg, estimate + margin AS sampling_high_deg,
    model_error_deg, model_error_source, thin, corrected AS corrected_difference_deg,
    corrected_low AS corrected_low_deg, corrected_high AS corrected_high_deg, compared
FROM _corrected(_source, false)
ORDER BY level_a, level_b;

-- Within species, unless no species has two levels, as with genera or species themselves.
-- For example: FROM contrasts(latitude > 45, keep := family = 'Fagaceae')
CREATE OR REPLACE MACRO contrasts(levels, keep := true) AS TABLE
WITH strata AS MATERIALIZED (FROM _level_strata(levels, keep)),
apart AS MATERIALIZED (
    FROM strata WHERE (SELECT count(*) = count(DISTINCT species) FROM strata)
), differences AS (FROM _within_species('strata') UNION ALL FROM _between_species('apart'))
FROM _published_differences('differences');

CREATE OR REPLACE MACRO _species_held_fixed(_levels, _keep) AS TABLE
WITH strata AS MATERIALIZED (FROM _level_strata(_levels, _keep)),
differences AS (FROM _within_species('strata'))
SELECT * EXCLUDE (compared) FROM _published_differences('differences');

CREATE OR REPLACE VIEW biome_contrasts WITH (DEFER_BINDING) AS
SELECT
    level_a.biome AS biome_a, level_b.biome AS biome_b, * EXCLUDE (level_a, level_b),
    level_a.scheme AS biome_scheme
FROM _species_held_fixed({scheme: biome_scheme, biome: biome}, biome IS NOT NULL)
WHERE level_a.scheme IS NOT DISTINCT FROM level_b.scheme;

CREATE OR REPLACE VIEW season_contrasts WITH (DEFER_BINDING) AS
SELECT level_a.season AS season_a, level_b.season AS season_b, * EXCLUDE (level_a, level_b)
FROM _species_held_fixed({place: _season_order(season), season: season}, season IS NOT NULL);
