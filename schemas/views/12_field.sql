-- Species on the scale of field measurements. docs/field.md explains the method.

-- DIR/views.sql fills both tables after `field`. Intervals are 95%.
-- The bias is photos minus field, and the slope is of photos on field. `r_without_noise` is what
-- endless photos and leaves would give. `rmse_deg` is of the photos' means as they are, and the
-- next two of predicting each species from a fit to the others, and from their mean.
CREATE OR REPLACE TABLE field_fit (
    model VARCHAR, n_species BIGINT, n_unmatched BIGINT,
    bias_deg DOUBLE, bias_low_deg DOUBLE, bias_high_deg DOUBLE,
    slope DOUBLE, slope_low DOUBLE, slope_high DOUBLE,
    r DOUBLE, r_low DOUBLE, r_high DOUBLE, r_without_noise DOUBLE,
    rmse_deg DOUBLE, left_out_rmse_deg DOUBLE, constant_rmse_deg DOUBLE, beats_constant BOOLEAN,
    -- The means of both sides, and the variance of the line's height there.
    field_centre_deg DOUBLE, photo_centre_deg DOUBLE, centre_variance DOUBLE,
    -- Between species, without noise: the covariance of the sides, the variance of the photos'
    -- side, and the variance of the field's side that it leaves unexplained.
    shared DOUBLE, photo_variance DOUBLE, unexplained DOUBLE,
    -- The jackknife's variances of the first two, and their covariance.
    shared_error DOUBLE, photo_variance_error DOUBLE, joint_error DOUBLE,
    -- Within a species.
    observation_variance DOUBLE, observer_variance DOUBLE, leaf_spread DOUBLE
);

CREATE OR REPLACE TABLE field_species (species VARCHAR, n_values BIGINT, measured_deg DOUBLE);

-- `_source` is `photos`. A macro with no such parameter would be bound whenever an output is opened.
CREATE OR REPLACE MACRO _photographed(_source) AS TABLE
WITH totals AS (
    SELECT
        species, genus_id, family_id, n_observations, n_observers, estimate AS mean_angle_deg,
        total_squares, between_squares, len(sizes) AS n_independent, concentration, liad
    FROM _species_totals(_source, 0, status = 'measured' AND species IS NOT NULL)
)
FROM _flagged('totals');

-- The density can be infinite at either end, so those two bins take its mean over their width.
CREATE OR REPLACE MACRO _beta_density(a, b, centre) AS [
    exp((a - 1) * ln(greatest(_t, 1 / 84) / centre)
        + (b - 1) * ln(greatest(1 - _t, 1 / 84) / (1 - centre)))
    / CASE _t WHEN 0 THEN a WHEN 1 THEN b ELSE 1 END
    FOR _t IN [_step / 42 FOR _step IN range(43)]
];

-- The rows of `by_species`. Named species gain `field_` columns if the fit beats a constant.
-- Flagged plants do not, since the fit leaves them out and so says nothing of them.
CREATE OR REPLACE MACRO _on_field_scale(_source) AS TABLE
WITH predicted AS (
    SELECT
        *, observation_variance / n_observations + observer_variance * concentration AS noise,
        photo_variance + noise AS seen, shared / seen AS gain,
        mean_angle_deg - photo_centre_deg AS distance,
        field_centre_deg + gain * distance AS estimate,
        t_975(n_species - 2) * sqrt(
            unexplained + gain * shared * noise / photo_variance + centre_variance
            + (distance / seen) ** 2
                * abs(shared_error - 2 * gain * joint_error + gain ** 2 * photo_variance_error)
        ) AS margin,
        least(greatest(estimate, 1), 89) / 90 AS centre,
        coalesce(leaf_spread,
            liad_sd_deg(liad) ** 2 / greatest(mean_angle_deg * (90 - mean_angle_deg), 1)) AS spread,
        1 / least(greatest(spread, 0.005), 0.9) - 1 AS shape
    FROM _species_means(_source, 0, true) LEFT JOIN (FROM field_fit WHERE beats_constant) ON true
    WHERE n_photos > 0
), shaped AS (
    SELECT
        *,
        CASE WHEN species IS NOT NULL AND taxon_flag IS NULL THEN _angle(estimate) END
            AS field_mean_deg,
        CASE WHEN field_mean_deg + spread IS NOT NULL THEN
            _beta_density(centre * shape, (1 - centre) * shape, centre)
        END AS density
    FROM predicted
), binned AS (
    SELECT *, CASE WHEN density IS NOT NULL THEN liad_from_density(density) END AS rough FROM shaped
)
SELECT
    *, _angle(estimate - margin) AS field_low_deg, _angle(estimate + margin) AS field_high_deg,
    liad_with_mean(rough, field_mean_deg) AS field_liad
FROM binned;

-- No rows unless the fit beats a constant. `photographed_deg` is the mean of `by_species`, and
-- `measured_deg` the table's. `spread_source` says whether `liad` has the table's spread.
CREATE OR REPLACE VIEW by_species_field WITH (DEFER_BINDING) AS
SELECT
    species, n_observations, n_observers, mean_angle_deg AS photographed_deg,
    field_mean_deg, field_low_deg, field_high_deg, measured_deg, taxon_flag,
    CASE WHEN leaf_spread IS NOT NULL THEN 'field' WHEN spread IS NOT NULL THEN 'photos' END
        AS spread_source,
    field_liad AS liad
FROM _on_field_scale('photos') LEFT JOIN field_species USING (species)
WHERE field_mean_deg IS NOT NULL
ORDER BY species;
