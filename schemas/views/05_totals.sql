-- The sums that every mean starts from.
-- Photos are grouped only once, and observations and observers are then found within each group's
-- lists. Grouping for each in turn would copy every LIAD three times.
-- Inside a loop, take only single items from a list. A slice there copies all of it at every step.

-- A run is a stretch of equal items in a sorted list.
CREATE OR REPLACE MACRO _run_ends(_sorted) AS
[_at FOR _at IN range(1, len(_sorted) + 1) IF _sorted[_at] IS DISTINCT FROM _sorted[_at + 1]];

CREATE OR REPLACE MACRO _run_lengths(_ends) AS
list_transform(_ends, lambda _end, _run: _end - coalesce(_ends[_run - 1], 0));

-- The 'min' or 'avg' of each run's items.
CREATE OR REPLACE MACRO _of_runs(_aggregate, _items, _ends, _lengths) AS list_transform(
    _ends, lambda _end, _run: CASE WHEN _lengths[_run] = 1 THEN _items[_end] ELSE
        list_aggregate([_items[_end - _back] FOR _back IN range(_lengths[_run])], _aggregate)
    END
);

-- `_weighted_sum`, of a list of LIADs and a list of their weights.
CREATE OR REPLACE MACRO _dot(_liads, _weights, _at) AS
list_dot_product([_one[_at]::DOUBLE FOR _one IN _liads], _weights);
CREATE OR REPLACE MACRO _weighted_sum_of_list(l, w) AS [
    _dot(l, w, 1), _dot(l, w, 2), _dot(l, w, 3), _dot(l, w, 4), _dot(l, w, 5),
    _dot(l, w, 6), _dot(l, w, 7), _dot(l, w, 8), _dot(l, w, 9), _dot(l, w, 10),
    _dot(l, w, 11), _dot(l, w, 12), _dot(l, w, 13), _dot(l, w, 14), _dot(l, w, 15),
    _dot(l, w, 16), _dot(l, w, 17), _dot(l, w, 18), _dot(l, w, 19), _dot(l, w, 20),
    _dot(l, w, 21), _dot(l, w, 22), _dot(l, w, 23), _dot(l, w, 24), _dot(l, w, 25),
    _dot(l, w, 26), _dot(l, w, 27), _dot(l, w, 28), _dot(l, w, 29), _dot(l, w, 30),
    _dot(l, w, 31), _dot(l, w, 32), _dot(l, w, 33), _dot(l, w, 34), _dot(l, w, 35),
    _dot(l, w, 36), _dot(l, w, 37), _dot(l, w, 38), _dot(l, w, 39), _dot(l, w, 40),
    _dot(l, w, 41), _dot(l, w, 42), _dot(l, w, 43)
];

-- Unmeasured photos are counted alongside, so that the files are read once.
CREATE OR REPLACE MACRO _photo_lists(_source, _groups, _keep) AS TABLE
WITH scanned AS (
    SELECT
        _groups AS key, species, passed_screen, liad, status = 'measured' AS is_measured,
        mean_angle_deg AS angle,
        CASE WHEN is_measured THEN
            _observation(observation_id, photo_id, species, season, biome)
        END AS observation,
        CASE WHEN is_measured THEN _id(observer) END AS person,
        CASE WHEN is_measured THEN _id(_genus(genus, species)) END AS genus_id,
        CASE WHEN is_measured THEN _id(lower(family)) END AS family_id
    FROM query_table(_source)
    WHERE (_keep) AND duplicate_of IS NULL
)
SELECT
    key, species, min(genus_id) AS genus_id, min(family_id) AS family_id,
    count(passed_screen) AS n_screened, count(nullif(passed_screen, false)) AS n_passed,
    list({observation: observation, person: person, angle: angle}) FILTER (is_measured) AS measured,
    list(liad IS NOT NULL) FILTER (is_measured) AS have_liads,
    list(liad) FILTER (is_measured AND liad IS NOT NULL) AS liads
FROM scanned
GROUP BY key, species;

-- A group's observations, as lists of their `ids`, `people` and `angles`, and their mean LIAD.
CREATE OR REPLACE MACRO _observation_lists(_source, _groups, _keep) AS TABLE
WITH graded AS (
    SELECT *, list_grade_up([_photo.observation FOR _photo IN measured]) AS places
    FROM _photo_lists(_source, _groups, _keep)
), sorted AS (
    SELECT
        *, [measured[_at].observation FOR _at IN places] AS photo_ids,
        [measured[_at].person FOR _at IN places] AS photo_people,
        [measured[_at].angle FOR _at IN places] AS photo_angles
    FROM graded
), ended AS (SELECT *, _run_ends(photo_ids) AS ends FROM sorted),
counted AS (SELECT *, _run_lengths(ends) AS lengths FROM ended),
weighed AS (
    SELECT *, list_where(
        list_select(
            flatten([[1 / _photos FOR _each IN range(_photos)] FOR _photos IN lengths]),
            list_grade_up(places)),
        have_liads
    ) AS parts
    FROM counted
), summed AS (
    SELECT *, _weighted_sum_of_list(liads, parts) AS sums, list_sum(parts) AS whole FROM weighed
)
SELECT
    key, species, genus_id, family_id, n_screened, n_passed, coalesce(len(measured), 0) AS n_photos,
    list_select(photo_ids, ends) AS ids, _of_runs('min', photo_people, ends, lengths) AS people,
    _of_runs('avg', photo_angles, ends, lengths) AS angles,
    CASE WHEN whole > 0 THEN [(_sum / whole)::FLOAT FOR _sum IN sums] END AS liad
FROM summed;

-- A row for each species in each group `key`. It lists its `observers`, the `sizes` and `means` of
-- their observations, and whether they `are_named`: an observation with no observer counts as one.
-- `concentration` is 1 for a species with one observer, and 1 / n for n who count equally.
CREATE OR REPLACE MACRO _species_totals(_source, _groups, _keep) AS TABLE
WITH owned AS (
    SELECT *, list_transform(people, lambda _person, _at: coalesce(_person, ids[_at])) AS owners
    FROM _observation_lists(_source, _groups, _keep)
), graded AS (SELECT *, list_grade_up(owners) AS places FROM owned),
sorted AS (
    SELECT * REPLACE (list_select(owners, places) AS owners, list_select(angles, places) AS angles)
    FROM graded
), ended AS (SELECT *, _run_ends(owners) AS ends FROM sorted),
counted AS (SELECT *, _run_lengths(ends) AS lengths FROM ended),
listed AS (
    SELECT
        *, list_select(owners, ends) AS observers, lengths::DOUBLE[] AS sizes,
        [people[places[_end]] IS NOT NULL FOR _end IN ends] AS are_named,
        _of_runs('avg', angles, ends, lengths) AS means,
        coalesce(len(angles), 0) AS n_observations, list_avg(angles) AS estimate
    FROM counted
)
SELECT
    key, species, genus_id, family_id, n_photos, n_screened, n_passed, n_observations,
    coalesce(list_sum(are_named), 0)::BIGINT AS n_observers, estimate,
    list_dot_product(sizes, sizes) / n_observations ** 2 AS concentration,
    list_dot_product(sizes, [(_mean - estimate) ** 2 FOR _mean IN means]) AS between_squares,
    list_var_pop(angles) * n_observations AS total_squares,
    observers, are_named, sizes, means, liad
FROM listed;
