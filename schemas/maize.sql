-- DIR/maize/*.parquet: one row a photo. Null is "not known". docs/maize.md has the details.

-- Pixels of the upright photo, from its top left corner.
CREATE TYPE collar AS STRUCT(
    junction_x DOUBLE,
    junction_y DOUBLE,
    leaf_x DOUBLE,  -- on the midrib
    leaf_y DOUBLE,
    stem_x DOUBLE,  -- on the stem, towards the plant's top; the paper's pipeline finds none
    stem_y DOUBLE,
    angle_from_horizontal_deg DOUBLE,
    angle_from_stem_deg DOUBLE,
    confidence DOUBLE,
    turned BOOLEAN,  -- the leaf points towards or away from the camera
    -- The rest is null from the paper's pipeline, and from a detector older than 0.4.0.
    turn_deg DOUBLE,  -- out of the picture's plane, 0 to 90. The angles stay as the picture shows them
    stem_number INTEGER,  -- which plant in the photo; 1 is the main collar's
    leaf_number INTEGER,  -- on that stem, from 1 at the lowest. A hidden collar's number is skipped
    -- The stem's foot is in view; if not, numbers count from the frame's edge. Null if leaves lie
    -- at the foot, which makes the numbers unsure.
    from_foot BOOLEAN,
    singled_out BOOLEAN,  -- the photo is clearly of this one collar, which is then the main one
    corrected BOOLEAN,  -- true for a collar of yours; before 0.4.0 that is a corrected photo's first
    marked_turned BOOLEAN  -- what you said of `turned`, if anything
);

CREATE TABLE maize_rows (
    photo_id VARCHAR,
    uri VARCHAR,
    source VARCHAR,
    observation_id VARCHAR,
    observer VARCHAR,
    licence VARCHAR,
    attribution VARCHAR,
    dataset_key VARCHAR,
    quality_grade VARCHAR,
    dropped BOOLEAN,  -- no longer in its source, and so not in the views

    species VARCHAR,
    genus VARCHAR,
    family VARCHAR,
    latitude DOUBLE,
    longitude DOUBLE,
    coordinate_uncertainty_m DOUBLE,
    position_from_exif BOOLEAN,
    observed_on DATE,  -- from the source, or else a Field Book file name, or else EXIF
    date_from_exif BOOLEAN,
    month TINYINT,
    season VARCHAR,
    biome VARCHAR,
    biome_scheme VARCHAR,
    climate VARCHAR,  -- the Köppen-Geiger class

    status VARCHAR,  -- measured, rejected (for the reason no_collar) or failed
    reason VARCHAR,
    detail VARCHAR,
    will_retry BOOLEAN,

    trial VARCHAR,
    plot VARCHAR,
    plant VARCHAR,
    leaf_position VARCHAR,
    genotype VARCHAR,
    replicate VARCHAR,
    block VARCHAR,
    field_row VARCHAR,
    field_column VARCHAR,
    treatment VARCHAR,

    -- Of the main collar; null unless measured. A correction replaces these, and the status.
    angle_from_horizontal_deg DOUBLE,  -- the paper's: 90 is upright, and a drooping leaf negative
    angle_from_stem_deg DOUBLE,  -- 0 is along the stem, upward, and a drooping leaf past 90
    confidence DOUBLE,
    turned BOOLEAN,  -- the leaf points towards or away from the camera
    collars collar[],  -- the main one first
    corrected BOOLEAN,

    -- What the model said, whether or not it was corrected.
    model_angle_from_horizontal_deg DOUBLE,
    model_angle_from_stem_deg DOUBLE,
    model_collars collar[],
    model VARCHAR,

    width_px INTEGER,
    height_px INTEGER,
    sha256 VARCHAR,  -- of the file; a correction holds for as long as this stays the same
    stamp VARCHAR,  -- a file's size and time, by which a changed file is noticed
    duplicate_of VARCHAR  -- the photo with the same picture that the means count instead
);
