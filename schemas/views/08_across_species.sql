-- The mean over species of a value that each has: its mean in a group, or its difference between
-- two. The species are taken as a sample of those that could have been photographed.

-- A species' mean in a group is a stratum. `is_own` if the group is named for the species.
CREATE OR REPLACE MACRO _strata(_groups, _keep) AS TABLE
SELECT
    *, hash(key, species) AS stratum,
    coalesce(contains(replace(key::VARCHAR, '\', ''), species), true) AS is_own
FROM _species_estimates('poolable_photos', _groups, _keep);

-- Within species, for each `sum_id`: the sum of `squares`, which is expected to be `freedom` times
-- an observation's variance, and the observers' share of that variance. The share starts from a
-- half, since a few repeats can give any value by chance.
CREATE OR REPLACE MACRO _variation(_source) AS TABLE
WITH by_observer AS (
    SELECT
        sum_id, bool_or(is_named) AS is_named, sum(n) AS size, sum(n * residual) AS residuals,
        sum(part * total_squares) AS total, sum(n - part) AS total_e,
        sum(n * (1 - part)) AS own, sum(n * n * (concentration - part ** 2)) AS others
    FROM query_table(_source) GROUP BY sum_id, observer
)
SELECT
    sum_id, count(nullif(is_named, false)) AS n_observers, count(*) AS n_independent,
    greatest(least(sum(own / size), sum(total_e - own / size)), 0) AS evidence,
    0.5 + evidence / (evidence + 2) * (_observer_share(
        sum(total), sum(total_e), sum(own), sum(residuals ** 2 / size),
        sum(own / size), sum((own ** 2 + others) / size)
    ) - 0.5) AS observer_share,
    sum(total) AS squares,
    (1 - observer_share) * sum(total_e) + observer_share * sum(own) AS freedom
FROM by_observer GROUP BY sum_id;

-- Each species' `value` and its `noise`, which is in units of an observation's `variance`. Its
-- `share` of the mean falls with the variance between species plus that noise. The former is taken
-- as at least a quarter of a unit, so that no species can decide the mean alone.
CREATE OR REPLACE MACRO _species_shares(_terms, _variations) AS TABLE
WITH species_values AS (
    SELECT
        sum_id, species, count(*) AS sides, sum(side * estimate) AS value,
        sum(concentration) AS concentration, sum(1 / n_observations) AS independent_noise,
        min(n_observations) AS least_observations, bool_and(is_own) AS is_own,
        CASE WHEN count(margin) = count(*) THEN sqrt(sum(margin ** 2)) END AS own_margin,
        sqrt(sum(plain_margin ** 2)) AS plain_margin, max(more_observations) AS own_more
    FROM query_table(_terms) GROUP BY sum_id, species
), scaled AS (
    SELECT
        *, (1 - observer_share) * independent_noise + observer_share * concentration AS noise,
        avg(value) OVER whole AS middle, coalesce(var_samp(value) OVER whole, 0) AS scatter,
        -- Half the scatter counts as one more degree of freedom. With no repeats, it is all.
        greatest(squares + scatter / 2 / sides, 1e-9) / greatest(freedom + (scatter > 0)::INT, 1)
            AS variance,
        greatest(scatter - squares / greatest(freedom, 1e-6) * avg(
            (1 - observer_share) * independent_noise + observer_share * concentration
        ) OVER whole, 0) AS species_variance
    FROM species_values JOIN query_table(_variations) USING (sum_id)
    WINDOW whole AS (PARTITION BY sum_id)
), weighed AS (
    SELECT *, 1 / (greatest(species_variance / variance, 0.25) + noise) AS weight FROM scaled
)
SELECT
    *, weight / sum(weight) OVER whole AS share,
    middle + sum(weight * (value - middle)) OVER whole / sum(weight) OVER whole AS centre
FROM weighed
WINDOW whole AS (PARTITION BY sum_id);

-- How species differ over all the groups, for those with too few to tell. `is_fixed` where there is
-- no choice of species: there is only one, or each group is named for its own.
CREATE OR REPLACE MACRO _all_species(_source) AS TABLE
WITH each_species AS (
    SELECT
        avg(value) AS mean, avg(value ** 2) AS square, avg(noise) AS noise, sum(squares) AS squares,
        sum(freedom) AS freedom, bool_and(is_own) AS is_own
    FROM query_table(_source) GROUP BY species
)
SELECT
    count(*) AS all_species, all_species = 1 OR bool_and(is_own) AS is_fixed,
    (avg(square) - avg(mean) ** 2) * all_species / greatest(all_species - 1, 1) AS all_scatter,
    avg(noise) AS all_noise, sum(squares) / greatest(sum(freedom), 1e-6) AS all_variance
FROM each_species;

-- `_terms` lists strata, each with the `sum_id` that it belongs to and its `side`, 1 or -1.
-- The scatter of the species' values shows their own differences and their noise. It lacks what
-- they share through an observer of several, which is added from the `overlap` of observers.
CREATE OR REPLACE MACRO _across_species(_terms) AS TABLE
WITH members AS MATERIALIZED (
    SELECT
        sum_id, hash(species) AS kind, side, observer, is_named, n, n / n_observations AS part,
        total_squares, mean - estimate AS residual, concentration
    FROM (
        SELECT
            sum_id, species, side, n_observations, total_squares, estimate, concentration,
            unnest(observers) AS observer, unnest(are_named) AS is_named, unnest(sizes) AS n,
            unnest(means) AS mean
        FROM query_table(_terms)
    )
), variations AS (FROM _variation('members')),
shares AS MATERIALIZED (FROM _species_shares(_terms, 'variations')),
kinds AS (SELECT sum_id, hash(species) AS kind, share FROM shares),
loads AS (
    SELECT sum_id, sum(load ** 2) AS loads FROM (
        SELECT sum_id, sum(side * share * part) AS load
        FROM members JOIN kinds USING (sum_id, kind) GROUP BY sum_id, observer
    ) GROUP BY sum_id
), sides AS (
    SELECT
        sum_id, sum(n_photos)::BIGINT AS n_photos, sum(n_observations)::BIGINT AS n_observations,
        sum(share * estimate) FILTER (side > 0) AS mean_a_deg,
        sum(share * estimate) FILTER (side < 0) AS mean_b_deg, mean_liad(liad, share) AS liad
    FROM (SELECT *, hash(species) AS kind FROM query_table(_terms)) JOIN kinds USING (sum_id, kind)
    GROUP BY sum_id
), sums AS (
    SELECT
        sum_id, n_observers, n_independent, observer_share,
        count(*) AS k, count(species) AS n_species, max(centre) AS estimate,
        stddev_samp(value) AS sd_deg, max(variance) AS variance,
        max(species_variance) AS species_variance, sum(share ** 2) AS sum_2,
        1 / sum(share ** 2 / least_observations) AS n_effective,
        sum(share ** 2 * noise) AS noise, sum(share ** 2 * concentration) AS concentration,
        -- Hartung and Knapp's, or the one that does not trust the weights if it is larger.
        greatest(
            sum(share * (value - centre) ** 2) / greatest(k - 1, 1),
            sum((share * (value - centre)) ** 2 / greatest(1 - share, 1e-9))
        ) AS scatter,
        max(own_margin) AS own_margin, max(plain_margin) AS plain_margin, max(own_more) AS own_more
    FROM shares GROUP BY sum_id, n_observers, n_independent, observer_share
), margins AS (
    SELECT
        *, is_fixed AND k = 1 AS is_alone, observer_share * (loads - concentration) AS overlap,
        t_975(greatest(k - 1, 1)) AS t,
        CASE WHEN k < _least_species() AND (k = 1 OR all_species >= _least_species()) THEN
            t_975(greatest(all_species - 1, 1)) ** 2 * (
                sum_2 * greatest(all_scatter, sd_deg ** 2)
                + all_variance * greatest(noise - sum_2 * all_noise, 0))
        ELSE t ** 2 * scatter END AS from_species,
        t_975(greatest(n_independent - 1, 1)) ** 2 * variance * greatest(overlap, 0)
            * k / greatest(k - 1, 1) AS from_observers,
        CASE WHEN NOT is_alone THEN
            sqrt(greatest(from_species + from_observers, _z() ** 2 * variance * (noise + overlap)))
        WHEN own_margin IS NOT NULL THEN  -- an observer who saw both sides cancels out
            greatest(own_margin * sqrt(greatest(1 + overlap / noise, 0)), plain_margin)
        END AS reach,
        -- What endless photos of these species would leave of its square.
        t ** 2 * species_variance / k AS lasting,
        k < _least_species() AND NOT is_alone AS has_few_species
    FROM sums JOIN loads USING (sum_id) JOIN sides USING (sum_id), _all_species('shares')
)
SELECT
    sum_id, n_species, n_photos, n_observations, n_observers, estimate, sd_deg,
    mean_a_deg, mean_b_deg, liad, CASE WHEN n_independent > 1 THEN reach END AS margin,
    has_few_species OR _is_thin(n_effective, n_independent, margin) AS thin,
    CASE
        WHEN is_alone THEN own_more
        WHEN NOT thin AND reach <= _aim_deg() THEN 0
        WHEN NOT has_few_species AND lasting < _aim_deg() ** 2 THEN greatest(
            n_observations * ((reach ** 2 - lasting) / (_aim_deg() ** 2 - lasting) - 1),
            n_observations * (_least_observations() / n_effective - 1),
            _least_observers() - n_independent)
    END AS more_observations
FROM margins;
