-- DIR/photos/*.parquet: one row a photo. Null is "not known", and nothing is guessed.
-- A manifest's own columns follow these. One whose name is taken gets `user_` before it, and its
-- `photo_id` becomes `manifest_photo_id`.
CREATE TABLE photo_rows (
    -- iNaturalist's id, else the relative path, else `url-` and a hash. A file that has the name
    -- of one in another folder is known by its whole path.
    photo_id VARCHAR,
    uri VARCHAR,  -- without any login or signature; iNaturalist's at size medium
    -- folder, manifest, inat_export, inat_open_data, inat_api, gbif or gbif_archive
    source VARCHAR,
    observation_id VARCHAR,  -- iNaturalist's UUID; GBIF's gbifID, else its occurrenceID
    observer VARCHAR,
    licence VARCHAR,  -- the photo's own, and so null from an iNaturalist export
    attribution VARCHAR,  -- the line of credit
    dataset_key VARCHAR,  -- GBIF's
    quality_grade VARCHAR,  -- iNaturalist's: research, needs_id or casual
    dropped BOOLEAN,  -- no longer in its source, and so not in the views

    -- Null at the ranks where a photo's observations disagree. A subspecies counts under its
    -- species, and "Quercus × rosacea" is "Quercus rosacea".
    species VARCHAR,
    genus VARCHAR,
    family VARCHAR,
    latitude DOUBLE,
    longitude DOUBLE,
    coordinate_uncertainty_m DOUBLE,  -- tens of kilometres where iNaturalist obscures the position
    position_from_exif BOOLEAN,  -- because the source gave none
    observed_on DATE,
    date_from_exif BOOLEAN,  -- likewise; the GPS date serves where EXIF has no other
    month TINYINT,  -- may be known where the day is not
    -- spring, summer, autumn, winter or tropical; null for a vague position across a tropic
    season VARCHAR,
    biome VARCHAR,
    biome_scheme VARCHAR,  -- koppen-geiger, resolve-2017, or your map's name and hash
    climate VARCHAR,  -- the Köppen-Geiger class, whichever map gives the biome

    status VARCHAR,  -- measured, rejected or failed
    reason VARCHAR,  -- why it was not measured
    detail VARCHAR,  -- a failure in words
    will_retry BOOLEAN,  -- whether a rerun tries again

    view_score FLOAT,  -- from 0 to 1; the screen passes a photo at 0.5
    pitch_deg FLOAT,  -- the camera's; negative looks down
    modality VARCHAR,  -- colour, or grey, which includes infrared and tinted photos
    passed_screen BOOLEAN,  -- level and usable
    tilted BOOLEAN,  -- not level, and measured under --accept tilted; null before 0.4.0

    mean_angle_deg DOUBLE,  -- the mean of `liad`; 0 is flat, 90 upright
    -- A 90% interval, from a model that was calibrated, for a photo that passed or is tilted.
    mean_angle_low_deg FLOAT,
    mean_angle_high_deg FLOAT,
    liad FLOAT[],  -- 43 probabilities that sum to 1, at 0 to 90 degrees inclusive
    model VARCHAR,  -- its name and hash
    engine VARCHAR,  -- what ran the model, or for a rejected photo the screen
    -- The longer side of the copy that was measured, or else screened. Where the size that was
    -- asked for does not exist, the next larger is taken, or else the largest.
    fetched_px INTEGER,
    stamp VARCHAR,  -- a file's size and time, by which a changed file is noticed
    sha256 VARCHAR,  -- of that copy; null before 0.4.0
    duplicate_of VARCHAR  -- the photo with the same picture that the means count instead
);
