-- Views over `maize_rows`, which is every file in DIR/maize.
-- None of them averages across leaf positions, and only `maize_genotypes` across dates.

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
        singled_out BOOLEAN,
        corrected BOOLEAN,
        marked_turned BOOLEAN
    )[] AS collars,
    collars AS model_collars
WHERE false;

CREATE OR REPLACE VIEW maize AS
FROM stored.maize WHERE NOT _is_excluded('maize', photo_id, duplicate_of, sha256);

CREATE OR REPLACE VIEW exclusions WITH (DEFER_BINDING) AS
FROM _exclusions('stored.photos', 'liad') UNION ALL FROM _exclusions('stored.maize', 'maize')
ORDER BY excluded_at, photo_id;

-- 5, leaf5 and "Leaf 05" give a number. Positions such as ear+1 do not.
CREATE OR REPLACE MACRO _leaf_number(label) AS
try_cast(regexp_extract(label, '(?i)^(?:(?:leaf|l)[-_ =]?)?([0-9]+)(?:\.0)?$', 1) AS INTEGER);

-- Leaf 10 comes after leaf 9.
CREATE OR REPLACE MACRO _leaf_order(label) AS
[regexp_replace(label, '[0-9]+', ''), lpad(regexp_extract(label, '[0-9]+'), 9, '0'), label];

-- A row a collar. schemas/maize.sql explains the collar's own columns. `left_out` is one of:
--   duplicate         the photo is a copy of another
--   other_plant       it is on another stem than the main collar
--   other_leaf        the photo is of another leaf, or is labelled with another leaf's number
--   not_singled_out   the photo's leaf position is a name, and no collar stands out as that leaf
--   foot_not_in_view  the leaf position is a number, which cannot be counted from the ground
--   leaf_not_found    no collar has that number
--   unsure_numbers    leaves lie at the stem's foot, where they are easily miscounted
--   not_numbered      the model could not place it on a stem
--   turned            unless you first SET VARIABLE keep_turned = true
CREATE OR REPLACE VIEW maize_leaves WITH (DEFER_BINDING) AS
WITH photos AS (
    SELECT
        *,
        _leaf_number(leaf_position) AS asked,
        -- A model that does not say counts as it did before 0.4.0. With no leaf position to count
        -- under, a corrected whole plant is still a whole plant.
        collars[1].singled_out IS NOT false
            AND (leaf_position IS NOT NULL OR model_collars[1].singled_out IS NOT false)
            AS is_of_one_leaf,
        list_transform(
            list_filter(collars, lambda c: c.stem_number = 1 AND c.from_foot), lambda c: c.leaf_number
        ) AS from_the_foot
    FROM maize WHERE status = 'measured'
),
unnested AS (
    SELECT
        * EXCLUDE (collars, model_collars),
        unnest(range(1, greatest(len(collars), 1) + 1)) AS collar_number,
        unnest(collars) AS c
    FROM photos
),
judged AS (
    SELECT
        *,
        collar_number = 1 AS is_main,
        coalesce(c.corrected, corrected AND is_main, false) AS is_users,
        if(is_main, turned, c.turned) AS is_turned,
        if(is_of_one_leaf, is_main, c.stem_number = 1 AND c.from_foot AND c.leaf_number = asked)
            AS is_labelled_leaf,
        CASE
            WHEN is_labelled_leaf OR is_users THEN NULL
            WHEN c.stem_number > 1 THEN 'other_plant'
            WHEN is_of_one_leaf OR list_contains(from_the_foot, asked) THEN 'other_leaf'
            WHEN leaf_position IS NOT NULL AND asked IS NULL THEN 'not_singled_out'
            WHEN c.leaf_number IS NULL THEN 'not_numbered'
            WHEN c.from_foot IS NULL AND c.turn_deg IS NOT NULL THEN 'unsure_numbers'
            WHEN asked IS NOT NULL THEN if(c.from_foot, 'leaf_not_found', 'foot_not_in_view')
        END AS unplaced
    FROM unnested
)
SELECT
    photo_id,
    collar_number,  -- 1 is the main collar
    observation_id, trial, plot, plant, genotype, replicate, block, field_row, field_column,
    treatment, observed_on,
    judged.leaf_position AS labelled_position,  -- the photo's
    CASE
        WHEN is_labelled_leaf THEN judged.leaf_position
        WHEN unplaced IS NULL THEN c.leaf_number || if(c.from_foot, '', ' in view')
    END AS leaf_position,  -- under which it is averaged; "3 in view" counts from the frame's edge
    c.stem_number, c.leaf_number, c.from_foot, c.singled_out,
    if(is_main, angle_from_stem_deg, c.angle_from_stem_deg) AS angle_from_stem_deg,
    if(is_main, angle_from_horizontal_deg, c.angle_from_horizontal_deg) AS angle_from_horizontal_deg,
    c.confidence,
    is_turned AS turned,
    c.turn_deg,
    is_users AS corrected,
    CASE
        WHEN duplicate_of IS NOT NULL THEN 'duplicate'
        WHEN unplaced IS NOT NULL THEN unplaced
        -- A correction counts, unless the user said that the leaf is turned.
        WHEN if(is_users, c.marked_turned, is_turned) AND getvariable('keep_turned') IS NOT true
            THEN 'turned'
    END AS left_out,
    left_out IS NULL AS counted,
    c.junction_x, c.junction_y, c.leaf_x, c.leaf_y, c.stem_x, c.stem_y
FROM judged;

-- The reasons for which a whole photo cannot be used, until the user says which leaf is meant.
CREATE OR REPLACE MACRO _is_unclear(left_out) AS
left_out IN ('not_singled_out', 'foot_not_in_view', 'leaf_not_found', 'not_numbered',
    'unsure_numbers');

-- A photo that names no plant and no observation counts as a plant of its own. A plant whose leaf
-- was turned or unclear keeps its row, with no angle.
CREATE OR REPLACE VIEW maize_plants WITH (DEFER_BINDING) AS
FROM (
    SELECT
        trial,
        plot,
        coalesce(plant, observation_id, photo_id)
            || if(stem_number > 1, ', stem ' || stem_number, '') AS plant,
        if(_is_unclear(left_out), labelled_position, leaf_position) AS leaf_position,
        observed_on,
        genotype,
        replicate,
        block,
        field_row,
        field_column,
        treatment,
        count(DISTINCT photo_id) FILTER (counted) AS n_photos,
        count(*) FILTER (left_out = 'turned') AS n_turned,  -- leaves left out
        count(*) FILTER (counted AND corrected) AS n_corrected,
        avg(angle_from_stem_deg) FILTER (counted) AS angle_from_stem_deg,
        avg(angle_from_horizontal_deg) FILTER (counted) AS angle_from_horizontal_deg,
        count(DISTINCT photo_id) FILTER (_is_unclear(left_out)) AS n_unclear  -- photos left out
    FROM maize_leaves
    WHERE counted OR left_out = 'turned' OR _is_unclear(left_out)
    GROUP BY ALL
)
ORDER BY trial, plot, plant, _leaf_order(leaf_position), COLUMNS(*);

-- Each plant counts once, however many photos it has. Photos with no plot share a row.
CREATE OR REPLACE VIEW maize_plots WITH (DEFER_BINDING) AS
FROM (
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
        count(*) FILTER (n_photos > 0) AS n_plants,
        sum(n_photos)::BIGINT AS n_photos,
        sum(n_turned)::BIGINT AS n_turned,
        sum(n_corrected)::BIGINT AS n_corrected,
        avg(angle_from_stem_deg) AS angle_from_stem_deg,
        stddev_samp(angle_from_stem_deg) AS sd_from_stem_deg,
        avg(angle_from_horizontal_deg) AS angle_from_horizontal_deg,
        stddev_samp(angle_from_horizontal_deg) AS sd_from_horizontal_deg,
        sum(n_unclear)::BIGINT AS n_unclear
    FROM maize_plants
    GROUP BY ALL
)
ORDER BY trial, plot, _leaf_order(leaf_position), COLUMNS(*);

-- Plain means of each day's plots, with no adjustment.
CREATE OR REPLACE VIEW maize_genotype_days WITH (DEFER_BINDING) AS
FROM (
    SELECT
        trial,
        genotype,
        treatment,
        leaf_position,
        observed_on,
        count(*) FILTER (n_plants > 0) AS n_plots,
        sum(n_plants)::BIGINT AS n_plants,
        sum(n_photos)::BIGINT AS n_photos,
        avg(angle_from_stem_deg) AS angle_from_stem_deg,
        stddev_samp(angle_from_stem_deg) AS sd_from_stem_deg,
        avg(angle_from_horizontal_deg) AS angle_from_horizontal_deg,
        stddev_samp(angle_from_horizontal_deg) AS sd_from_horizontal_deg,
        sum(n_turned)::BIGINT AS n_turned,
        sum(n_unclear)::BIGINT AS n_unclear
    FROM maize_plots
    GROUP BY ALL
)
ORDER BY trial, genotype, treatment, _leaf_order(leaf_position), observed_on;

-- One mean over all days, adjusted for replicates, the blocks within them and days, with its 95%
-- interval. The heritability is the broad-sense one of these means. `caveat` says why any is null:
--   unreplicated     too few plots are repeated to tell the error
--   confounded       its blocks or days cannot be told from the genotype; `plain_…` ignores them
--   too_many_blocks  the trial has over 600 blocks and days
--   no_genotype, no_leaves
CREATE OR REPLACE VIEW maize_genotypes WITH (DEFER_BINDING) AS
WITH plot_days AS MATERIALIZED (
    SELECT
        *,
        dense_rank() OVER (ORDER BY trial, treatment, leaf_position) AS setting,
        dense_rank() OVER (ORDER BY plot, genotype, replicate, block, field_row, field_column) AS unit
    FROM maize_plots
),
plot_angles AS (
    SELECT
        unnest([2 * setting, 2 * setting + 1]) AS fit,
        unnest([angle_from_stem_deg, angle_from_horizontal_deg]) AS value,
        genotype, unit AS plot, [replicate, block] AS block, observed_on AS day
    FROM plot_days WHERE genotype IS NOT NULL
),
measured_angles AS (FROM plot_angles WHERE value IS NOT NULL),
adjusted AS MATERIALIZED (FROM _adjusted_means('measured_angles')),
counts AS (
    SELECT
        setting, trial, genotype, treatment, leaf_position,
        count(DISTINCT unit) FILTER (n_plants > 0) AS n_plots,
        count(DISTINCT observed_on) FILTER (n_plants > 0) AS n_days,
        sum(n_photos)::BIGINT AS n_photos,
        sum(n_turned)::BIGINT AS n_turned,
        sum(n_unclear)::BIGINT AS n_unclear,
        sum(n_corrected)::BIGINT AS n_corrected
    FROM plot_days GROUP BY ALL
)
SELECT
    trial, counts.genotype, treatment, leaf_position, n_plots, n_days, n_photos,
    stem.mean AS angle_from_stem_deg,
    stem.mean - stem.margin AS low_from_stem_deg,
    stem.mean + stem.margin AS high_from_stem_deg,
    stem.se AS se_from_stem_deg,
    stem.heritability AS heritability_from_stem,
    horizontal.mean AS angle_from_horizontal_deg,
    horizontal.mean - horizontal.margin AS low_from_horizontal_deg,
    horizontal.mean + horizontal.margin AS high_from_horizontal_deg,
    horizontal.se AS se_from_horizontal_deg,
    horizontal.heritability AS heritability_from_horizontal,
    stem.plain AS plain_from_stem_deg,
    horizontal.plain AS plain_from_horizontal_deg,
    n_turned, n_unclear, n_corrected,
    CASE
        WHEN counts.genotype IS NULL THEN 'no_genotype'
        WHEN n_plots = 0 THEN 'no_leaves'
        ELSE horizontal.caveat  -- every collar has this angle
    END AS caveat
FROM counts
LEFT JOIN adjusted stem ON stem.fit = 2 * setting AND stem.genotype = counts.genotype
LEFT JOIN adjusted horizontal
    ON horizontal.fit = 2 * setting + 1 AND horizontal.genotype = counts.genotype
ORDER BY trial, counts.genotype, treatment, _leaf_order(leaf_position);
