-- A species' leaf angles as canopy models take them. docs/statistics.md defines the parameters.

-- On the best `scale` that the output has: the field's, an audit's labels', or else the model's.
CREATE OR REPLACE MACRO _best_scale(_source) AS TABLE
SELECT
    species,
    CASE
        WHEN field_mean_deg IS NOT NULL THEN 'field'
        WHEN corrected_mean_angle_deg IS NOT NULL THEN 'audit' ELSE 'model'
    END AS scale,
    coalesce(field_mean_deg, corrected_mean_angle_deg, mean_angle_deg) AS mean_angle_deg,
    CASE scale WHEN 'field' THEN field_low_deg WHEN 'audit' THEN corrected_low_deg
        ELSE sampling_low_deg END AS low_deg,
    CASE scale WHEN 'field' THEN field_high_deg WHEN 'audit' THEN corrected_high_deg
        ELSE sampling_high_deg END AS high_deg,
    n_observations, thin, more_photos, taxon_flag, model_error_deg, field_gap_deg,
    CASE scale WHEN 'field' THEN field_liad WHEN 'audit' THEN corrected_liad ELSE liad END AS liad
FROM _on_field_scale(_source);

-- All figures of a species come from one distribution. `low_deg` and `high_deg` are its scale's
-- 95% interval, `chi` is Campbell's, `chi_l` Ross and Goudriaan's, and `g_57_5` is G(57.5).
CREATE OR REPLACE VIEW canopy_parameters WITH (DEFER_BINDING) AS
SELECT
    species, scale, mean_angle_deg, low_deg, high_deg, liad_sd_deg(liad) AS leaf_sd_deg,
    campbell_chi(liad) AS chi, ross_goudriaan_index(liad) AS chi_l,
    beta_parameters(liad).alpha AS beta_alpha, beta_parameters(liad).beta AS beta_beta,
    g_function(liad, 0) AS g_0, g_function(liad, 15) AS g_15, g_function(liad, 30) AS g_30,
    g_function(liad, 45) AS g_45, g_function(liad, 57.5) AS g_57_5, g_function(liad, 60) AS g_60,
    g_function(liad, 75) AS g_75, g_function(liad, 90) AS g_90, de_wit_class(liad) AS de_wit_class,
    n_observations, thin, more_photos, taxon_flag, model_error_deg, field_gap_deg
FROM _best_scale('photos')
ORDER BY species;

CREATE OR REPLACE VIEW liad_long WITH (DEFER_BINDING) AS
SELECT
    species, scale, unnest(liad_angles_deg()) AS angle_deg, unnest(liad_widths_deg()) AS width_deg,
    unnest(liad) AS probability, unnest(liad_density(liad)) AS density_per_deg, thin, taxon_flag
FROM _best_scale('photos') WHERE liad IS NOT NULL
ORDER BY species, angle_deg;
