-- Views over `maize_rows`, which is every file in DIR/maize.
-- None of them averages across leaf positions or dates.

-- Files of format 1 lack `duplicate_of`, and those before format 3 the last fields of a collar.
CREATE OR REPLACE VIEW stored.maize AS
SELECT * FROM maize_rows WHERE NOT dropped
UNION ALL BY NAME SELECT
    NULL::VARCHAR AS duplicate_of,
    NULL::STRUCT(
        turn_deg DOUBLE,
        stem_number INTEGER,
        leaf_number INTEGER,
        from_foot BOOLEAN,
        singled_out BOOLEAN
    )[] AS collars,
    collars AS model_collars
WHERE false;

CREATE OR REPLACE VIEW maize AS
FROM stored.maize WHERE NOT _is_excluded('maize', photo_id, duplicate_of, sha256);

CREATE OR REPLACE VIEW exclusions WITH (DEFER_BINDING) AS
FROM _exclusions('stored.photos', 'liad') UNION ALL FROM _exclusions('stored.maize', 'maize')
ORDER BY excluded_at, photo_id;

-- A photo that names no plant and no observation counts as a plant of its own.
CREATE OR REPLACE VIEW maize_plants AS
SELECT
    trial,
    plot,
    coalesce(plant, observation_id, photo_id) AS plant,
    leaf_position,
    observed_on,
    genotype,
    replicate,
    block,
    field_row,
    field_column,
    treatment,
    count(*) AS n_photos,
    count(*) FILTER (turned) AS n_turned,
    count(*) FILTER (corrected) AS n_corrected,
    avg(angle_from_stem_deg) AS angle_from_stem_deg,
    avg(angle_from_horizontal_deg) AS angle_from_horizontal_deg
FROM maize
WHERE status = 'measured' AND duplicate_of IS NULL
GROUP BY ALL
ORDER BY ALL;

-- Each plant counts once, however many photos it has.
CREATE OR REPLACE VIEW maize_plots AS
SELECT
    trial,
    plot,
    leaf_position,
    observed_on,
    genotype,
    replicate,
    block,
    field_row,
    field_column,
    treatment,
    count(*) AS n_plants,
    sum(n_photos)::BIGINT AS n_photos,
    sum(n_turned)::BIGINT AS n_turned,
    sum(n_corrected)::BIGINT AS n_corrected,
    avg(angle_from_stem_deg) AS angle_from_stem_deg,
    stddev_samp(angle_from_stem_deg) AS sd_from_stem_deg,
    avg(angle_from_horizontal_deg) AS angle_from_horizontal_deg,
    stddev_samp(angle_from_horizontal_deg) AS sd_from_horizontal_deg
FROM maize_plants
GROUP BY ALL
ORDER BY ALL;

-- Plain means of plots, with no correction for blocks or for the place in the field.
CREATE OR REPLACE VIEW maize_genotypes AS
SELECT
    trial,
    genotype,
    treatment,
    leaf_position,
    observed_on,
    count(*) AS n_plots,
    sum(n_plants)::BIGINT AS n_plants,
    sum(n_photos)::BIGINT AS n_photos,
    avg(angle_from_stem_deg) AS angle_from_stem_deg,
    stddev_samp(angle_from_stem_deg) AS sd_from_stem_deg,
    avg(angle_from_horizontal_deg) AS angle_from_horizontal_deg,
    stddev_samp(angle_from_horizontal_deg) AS sd_from_horizontal_deg
FROM maize_plots
GROUP BY ALL
ORDER BY ALL;
