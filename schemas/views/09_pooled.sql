-- Means of groups that hold several species. Observations with no species count as one more.

CREATE OR REPLACE MACRO _pooled(_source) AS TABLE
WITH terms AS NOT MATERIALIZED (
    SELECT *, hash(key) AS sum_id, 1 AS side FROM query_table(_source) WHERE n_observations > 0
), counts AS (
    SELECT
        key, hash(key) AS sum_id, sum(n_screened) AS n_screened, sum(n_passed) AS n_passed,
        _plain_margin(
            sum(total_squares + n_observations * estimate ** 2)
                - least(sum(n_observations * estimate) ** 2 / sum(n_observations),
                    sum(n_observations * estimate ** 2)),
            sum(n_observations)::DOUBLE
        ) AS plain_margin
    FROM query_table(_source) GROUP BY key
)
SELECT * EXCLUDE (sum_id, plain_margin, mean_a_deg, mean_b_deg) REPLACE (
    coalesce(n_species, 0) AS n_species, coalesce(n_photos, 0) AS n_photos,
    coalesce(n_observations, 0) AS n_observations, coalesce(n_observers, 0) AS n_observers,
    coalesce(thin, true) AS thin,
    CASE WHEN margin IS NOT NULL THEN greatest(margin, plain_margin) END AS margin
)
FROM counts LEFT JOIN _across_species('terms') USING (sum_id);

-- For example: FROM pooled_means({biome: biome, north: latitude > 0}, keep := passed_screen)
CREATE OR REPLACE MACRO pooled_means(groups, keep := true) AS TABLE
WITH strata AS MATERIALIZED (FROM _strata(groups, keep)),
estimated AS (FROM _pooled('strata'))
SELECT unnest(key), * EXCLUDE (key) FROM _published('estimated');

CREATE OR REPLACE VIEW by_genus WITH (DEFER_BINDING) AS
FROM pooled_means({genus: genus}) WHERE n_photos > 0 ORDER BY genus;

CREATE OR REPLACE VIEW by_family WITH (DEFER_BINDING) AS
FROM pooled_means({family: family}) WHERE n_photos > 0 ORDER BY family;

CREATE OR REPLACE VIEW by_biome WITH (DEFER_BINDING) AS
SELECT
    biome, n_species, n_photos, n_observations, mean_angle_deg, biome_scheme,
    * EXCLUDE (biome, n_species, n_photos, n_observations, mean_angle_deg, biome_scheme)
FROM pooled_means({biome: biome, biome_scheme: biome_scheme})
WHERE n_photos > 0
ORDER BY biome;

CREATE OR REPLACE MACRO _season_order(season) AS
list_position(['spring', 'summer', 'autumn', 'winter', 'tropical'], season);

CREATE OR REPLACE VIEW by_season WITH (DEFER_BINDING) AS
FROM pooled_means({season: season}) WHERE n_photos > 0 ORDER BY _season_order(season);

CREATE OR REPLACE VIEW by_month WITH (DEFER_BINDING) AS
FROM pooled_means({month: month}) WHERE n_photos > 0 ORDER BY month;

-- Rounded, because 0.3 / 0.1 falls short of 3. A position that may be off by over half a cell
-- is in none.
CREATE OR REPLACE MACRO _cell_centre(degrees, cell_deg, uncertainty_m) AS
CASE WHEN coalesce(uncertainty_m, 0) <= cell_deg::DOUBLE * 111000 / 2 THEN
    round((floor(round(degrees / cell_deg, 9)) + 0.5) * cell_deg, 9)
END;

CREATE OR REPLACE MACRO grid(cell_deg, keep := true) AS TABLE
FROM pooled_means({
    latitude: _cell_centre(
        CASE WHEN latitude < 90 THEN latitude ELSE latitude - 1e-6 END,
        CASE WHEN cell_deg > 0 THEN cell_deg ELSE error('A grid cell must be over 0 degrees.') END,
        coordinate_uncertainty_m),
    longitude: _cell_centre(
        CASE WHEN longitude < 180 THEN longitude ELSE longitude - 360 END,
        cell_deg, coordinate_uncertainty_m)
}, keep := keep)
WHERE n_photos > 0
ORDER BY latitude, longitude;

CREATE OR REPLACE VIEW by_grid WITH (DEFER_BINDING) AS FROM grid(1);
