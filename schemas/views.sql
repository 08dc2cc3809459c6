-- Views over `photo_rows`, which is every file in DIR/photos.

CREATE OR REPLACE VIEW photos AS
SELECT * FROM photo_rows WHERE NOT dropped;

-- The photos of an observation show one plant, so they are averaged before anything else.
-- A photo outside any observation counts as one. Photos that share an observation id but not a
-- species, biome or season are kept apart, so that none is counted in another's group.
CREATE OR REPLACE VIEW observations AS
SELECT
    coalesce(observation_id, photo_id) AS observation_id,
    species,
    min(genus) AS genus,
    min(family) AS family,
    min(observer) AS observer,
    arg_min(latitude, photo_id) AS latitude,
    arg_min(longitude, photo_id) AS longitude,
    arg_min(observed_on, photo_id) AS observed_on,
    arg_min(month, photo_id) AS month,
    season,
    biome,
    biome_scheme,
    count(*) AS n_photos,
    avg(mean_angle_deg) AS mean_angle_deg
FROM photos
WHERE status = 'measured'
GROUP BY coalesce(observation_id, photo_id), observation_id IS NULL, species, season, biome, biome_scheme;

CREATE OR REPLACE VIEW by_species AS
SELECT
    species,
    sum(n_photos)::BIGINT AS n_photos,
    count(*) AS n_observations,
    avg(mean_angle_deg) AS mean_angle_deg,
    stddev_samp(mean_angle_deg) AS sd_deg
FROM observations
GROUP BY species
ORDER BY species;

CREATE OR REPLACE VIEW by_species_biome_season AS
SELECT
    species,
    biome,
    season,
    sum(n_photos)::BIGINT AS n_photos,
    count(*) AS n_observations,
    avg(mean_angle_deg) AS mean_angle_deg,
    stddev_samp(mean_angle_deg) AS sd_deg,
    biome_scheme
FROM observations
GROUP BY species, biome, season, biome_scheme
ORDER BY species, biome, season;

-- The next two weight each species equally, so that a much-photographed one cannot dominate.
-- Observations with no species count together as one more.
CREATE OR REPLACE VIEW by_biome AS
SELECT
    biome,
    count(species) AS n_species,
    sum(n_photos)::BIGINT AS n_photos,
    sum(n_observations)::BIGINT AS n_observations,
    avg(mean_angle_deg) AS mean_angle_deg,
    biome_scheme
FROM (
    SELECT species, biome, biome_scheme, sum(n_photos) AS n_photos, count(*) AS n_observations,
        avg(mean_angle_deg) AS mean_angle_deg
    FROM observations
    GROUP BY species, biome, biome_scheme
)
GROUP BY biome, biome_scheme
ORDER BY biome;

CREATE OR REPLACE VIEW by_season AS
SELECT
    season,
    count(species) AS n_species,
    sum(n_photos)::BIGINT AS n_photos,
    sum(n_observations)::BIGINT AS n_observations,
    avg(mean_angle_deg) AS mean_angle_deg
FROM (
    SELECT species, season, sum(n_photos) AS n_photos, count(*) AS n_observations,
        avg(mean_angle_deg) AS mean_angle_deg
    FROM observations
    GROUP BY species, season
)
GROUP BY season
ORDER BY list_position(['spring', 'summer', 'autumn', 'winter', 'tropical'], season);
