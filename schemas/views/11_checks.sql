-- What a sweep can tell of itself, with no labels. docs/statistics.md explains each check.

-- A row for each species that the screen judged. `share_tilted` did not pass, but was measured.
-- The camera's mean pitch is of all those photos, and of the measured ones; negative looks down.
-- The two pitches differ where the screen turns a species' usual view away.
CREATE OR REPLACE VIEW species_checks WITH (DEFER_BINDING) AS
SELECT
    species, count(*) AS n_screened, count(nullif(passed_screen, false)) AS n_passed,
    n_passed / n_screened AS share_passed, avg(pitch_deg) AS screened_pitch_deg,
    avg(pitch_deg) FILTER (status = 'measured') AS measured_pitch_deg,
    count(*) FILTER (_is_tilted(status, passed_screen, tilted)) / n_screened AS share_tilted
FROM photos
WHERE passed_screen IS NOT NULL AND duplicate_of IS NULL
GROUP BY species
ORDER BY species;

-- An end of a correlation's 95% interval, by Fisher's z. `side` is -1 or 1.
CREATE OR REPLACE MACRO _r_end(r, n, side) AS CASE WHEN n > 3 AND r IS NOT NULL THEN
    tanh(atanh(least(greatest(r, -0.999999), 0.999999)) + side * 1.959964 / sqrt(n - 3))
END;

-- Spearman and Brown's step from the correlation of two halves to the reliability of the whole.
CREATE OR REPLACE MACRO _whole(r) AS CASE WHEN r > 0 THEN 2 * r / (1 + r) WHEN r <= 0 THEN 0 END;

-- One-way analysis of variance, of the observations that have several photos.
CREATE OR REPLACE MACRO _photo_agreement(_source) AS TABLE
WITH repeated AS (
    SELECT count(*) AS size, avg(angle) AS centre, var_pop(angle) * size AS squares
    FROM query_table(_source) GROUP BY observation HAVING count(*) > 1
), sums AS (
    SELECT
        count(*) AS n, sum(size) AS total, sum(squares) / (total - n) AS inside,
        (sum(size * centre ** 2) - sum(size * centre) ** 2 / total) / nullif(n - 1, 0) AS apart,
        (total - sum(size ** 2) / total) / nullif(n - 1, 0) AS typical_size
    FROM repeated
)
SELECT
    n AS n_repeated_observations, sqrt(inside) AS photo_sd_deg,
    CASE WHEN apart + inside > 1e-6 THEN
        (apart - inside) / (apart + (typical_size - 1) * inside)
    END AS photo_agreement
FROM sums;

-- An observer is in the same half for every species. MD5 gives the same halves in every DuckDB.
CREATE OR REPLACE MACRO _species_reliability(_source) AS TABLE
WITH observed AS (
    SELECT species, md5_number_lower(min(person)) % 2 AS half, avg(angle) AS angle
    FROM query_table(_source) WHERE species IS NOT NULL GROUP BY species, observation
), halves AS (
    SELECT avg(angle) FILTER (half = 0) AS one, avg(angle) FILTER (half = 1) AS other
    FROM observed GROUP BY species
    HAVING count(*) >= _least_observations() AND min(half) < max(half)
), compared AS (
    SELECT
        count(*) AS n,
        CASE WHEN n > 3 AND least(var_pop(one), var_pop(other)) > 1e-9 THEN corr(one, other) END AS r
    FROM halves
)
SELECT
    n AS n_halved_species, r AS halves_r, _whole(r) AS reliability,
    _whole(_r_end(r, n, -1)) AS reliability_low, _whole(_r_end(r, n, 1)) AS reliability_high
FROM compared;

-- The error is clustered by observer, and no smaller than that of independent photos. `regain`
-- gives back what a species' own means took up.
CREATE OR REPLACE MACRO _pitch_slope(_source) AS TABLE
WITH pitched AS MATERIALIZED (
    SELECT _id(species) AS kind, _id(person) AS person, pitch, angle
    FROM query_table(_source) WHERE species IS NOT NULL AND pitch IS NOT NULL
), centres AS (
    SELECT
        kind, avg(pitch) AS mean_pitch, avg(angle) AS mean_angle,
        sqrt(1 + 1 / greatest(count(DISTINCT person) - 1, 1)) AS regain
    FROM pitched GROUP BY kind HAVING min(pitch) < max(pitch)
), observers AS (
    SELECT
        count(*) AS photos, sum((pitch - mean_pitch) ** 2) AS xx,
        sum((pitch - mean_pitch) * (angle - mean_angle)) AS xy,
        sum((angle - mean_angle) ** 2) AS yy,
        sum(regain * (pitch - mean_pitch) ** 2) AS full_xx,
        sum(regain * (pitch - mean_pitch) * (angle - mean_angle)) AS full_xy
    FROM pitched JOIN centres USING (kind) GROUP BY person
), sums AS (
    SELECT
        coalesce(sum(photos), 0)::BIGINT AS n, sum(xy) / sum(xx) AS slope,
        sum(full_xy ** 2) - 2 * slope * sum(full_xy * full_xx) + slope ** 2 * sum(full_xx ** 2)
            AS scatter,
        -- Few observers count where a few hold most of the spread in pitch.
        greatest(sum(xx) ** 2 / sum(xx ** 2) - 1, 1) AS df,
        greatest(n - max(kinds) - 1, 1) AS plain_df,
        CASE WHEN count(*) >= _least_observers() THEN greatest(
            t_975(df) * sqrt(abs(scatter)) / sum(xx),
            t_975(plain_df) * sqrt(abs(sum(yy) - slope * sum(xy)) / plain_df / sum(xx))
        ) END AS margin
    FROM observers, (SELECT count(*) AS kinds FROM centres)
)
SELECT
    n AS n_pitched_photos, slope AS pitch_slope,
    slope - margin AS pitch_slope_low, slope + margin AS pitch_slope_high
FROM sums;

-- One row, without flagged plants or copies. A check with too little data is null. `photo_sd_deg`
-- is the spread within an observation, `halves_r` the correlation behind `reliability`, and each
-- `n_` what its check rests on. Intervals are 95%. An observation with no observer counts as one.
CREATE OR REPLACE VIEW sweep_checks WITH (DEFER_BINDING) AS
WITH checked AS MATERIALIZED (
    SELECT
        species, coalesce(observer, observation_id, photo_id) AS person,
        _observation(observation_id, photo_id, species, season, biome) AS observation,
        mean_angle_deg AS angle, pitch_deg::DOUBLE AS pitch
    FROM poolable_photos WHERE status = 'measured' AND duplicate_of IS NULL
)
FROM _photo_agreement('checked'), _species_reliability('checked'), _pitch_slope('checked');
