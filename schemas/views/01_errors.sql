-- What is known of the model's error. DIR/views.sql fills these tables.

CREATE OR REPLACE TABLE model_error (model_error_deg DOUBLE, source VARCHAR, detail VARCHAR);

-- A note for an audit or field fit that was made before the photos that count last changed.
CREATE OR REPLACE TABLE stored.outdated_fits (note VARCHAR);

-- Species means from photos minus those measured in the field. The constant guess for a species is
-- the mean of the others.
CREATE OR REPLACE TABLE field_gap (
    n_species BIGINT, bias_deg DOUBLE, bias_low_deg DOUBLE, bias_high_deg DOUBLE,
    rmse_deg DOUBLE, constant_rmse_deg DOUBLE, source VARCHAR, detail VARCHAR
);

-- The line is: predicted = intercept_deg + slope * labelled. Intervals are 95%.
-- Photos were labelled (`n_photos`), marked unusable, picked, and measured (`n_population`).
-- The bias is prediction minus label. `rmse_deg` includes `label_noise_deg`, a typical label's
-- standard error. `corrects` if the slope is surely above zero. The variances are a jackknife's.
CREATE OR REPLACE TABLE audit_fit (
    model VARCHAR, n_photos BIGINT, n_unusable BIGINT, n_picked BIGINT, n_population BIGINT,
    bias_deg DOUBLE, bias_low_deg DOUBLE, bias_high_deg DOUBLE,
    slope DOUBLE, slope_low DOUBLE, slope_high DOUBLE, intercept_deg DOUBLE,
    rmse_deg DOUBLE, constant_rmse_deg DOUBLE, r2 DOUBLE, corrects BOOLEAN,
    intercept_variance DOUBLE, slope_variance DOUBLE, covariance DOUBLE, df DOUBLE,
    label_noise_deg DOUBLE  -- null in an audit of format 1, which took its labels as exact
);
