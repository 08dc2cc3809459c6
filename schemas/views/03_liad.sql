-- What modellers take from a LIAD. All are approximate, because a LIAD counts leaves and does
-- not weight them by area. Angles are in degrees, and a null LIAD gives null.
-- Loop variables start with _, since they would hide a caller's column of the same name.

-- A LIAD is 43 probabilities, at 0 to 90 degrees inclusive. Each angle stands for those nearer
-- to it than to any other, so the first and last bins are half as wide as the rest.
CREATE OR REPLACE MACRO liad_angles_deg() AS [_node * 90 / 42 FOR _node IN range(43)];
CREATE OR REPLACE MACRO liad_widths_deg() AS
[CASE WHEN _node IN (0, 42) THEN 45 ELSE 90 END / 42 FOR _node IN range(43)];

CREATE OR REPLACE MACRO _radians() AS [radians(_angle) FOR _angle IN liad_angles_deg()];

-- Probability per degree, for plotting.
CREATE OR REPLACE MACRO liad_density(liad) AS
list_transform(liad, lambda _p, _bin: _p / liad_widths_deg()[_bin]);

-- The LIAD of a density that is given at the 43 angles, in any unit.
CREATE OR REPLACE MACRO liad_from_density(density) AS list_transform(
    liad_widths_deg(),
    lambda _width, _bin:
        _width * density[_bin] / list_dot_product(density::DOUBLE[], liad_widths_deg())
);

CREATE OR REPLACE MACRO _expected(liad, at_angles) AS list_dot_product(liad::DOUBLE[], at_angles);

CREATE OR REPLACE MACRO liad_mean_deg(liad) AS _expected(liad, liad_angles_deg());

CREATE OR REPLACE MACRO liad_sd_deg(liad) AS sqrt(abs(
    _expected(liad, [_angle * _angle FOR _angle IN liad_angles_deg()]) - liad_mean_deg(liad) ** 2
));

-- Spelled out, because DuckDB has no sum of lists, and this is twice as quick as a loop.
CREATE OR REPLACE MACRO _weighted_sum(l, w) AS [
    sum(w * l[1]), sum(w * l[2]), sum(w * l[3]), sum(w * l[4]), sum(w * l[5]),
    sum(w * l[6]), sum(w * l[7]), sum(w * l[8]), sum(w * l[9]), sum(w * l[10]),
    sum(w * l[11]), sum(w * l[12]), sum(w * l[13]), sum(w * l[14]), sum(w * l[15]),
    sum(w * l[16]), sum(w * l[17]), sum(w * l[18]), sum(w * l[19]), sum(w * l[20]),
    sum(w * l[21]), sum(w * l[22]), sum(w * l[23]), sum(w * l[24]), sum(w * l[25]),
    sum(w * l[26]), sum(w * l[27]), sum(w * l[28]), sum(w * l[29]), sum(w * l[30]),
    sum(w * l[31]), sum(w * l[32]), sum(w * l[33]), sum(w * l[34]), sum(w * l[35]),
    sum(w * l[36]), sum(w * l[37]), sum(w * l[38]), sum(w * l[39]), sum(w * l[40]),
    sum(w * l[41]), sum(w * l[42]), sum(w * l[43])
];

-- An aggregate, like avg.
CREATE OR REPLACE MACRO mean_liad(liad, weight := 1) AS CASE WHEN count(liad) > 0 THEN [
    (_sum / sum(CASE WHEN liad IS NOT NULL THEN weight END))::FLOAT
    FOR _sum IN _weighted_sum(liad, weight)
] END;

-- The same for groups of mostly one row, where a list takes far less memory than 43 sums.
CREATE OR REPLACE MACRO _list_mean(liads) AS CASE
    WHEN len(liads) = 1 THEN liads[1]
    WHEN len(liads) > 1 THEN
        [list_avg([_one[_at] FOR _one IN liads])::FLOAT FOR _at IN range(1, 44)]
END;

CREATE OR REPLACE MACRO _normalised(shares) AS
[[(_share / _all.total)::FLOAT FOR _share IN _all.parts]
    FOR _all IN [{parts: _given, total: list_sum(_given)} FOR _given IN [shares]]][1];

-- `_lean` runs from -1 to 1. Its cube gives fine steps near 0, and a long reach.
CREATE OR REPLACE MACRO _leaning(_shares, _lean) AS
list_transform(_shares, lambda _p, _node: (_p + 1e-9) * exp(8 * _lean * _lean * _lean * _node));

-- The LIAD with this mean that differs least from the given one, by relative entropy: that times
-- an exponential of the angle, whose rate is found by bisection.
CREATE OR REPLACE MACRO liad_with_mean(liad, mean_deg) AS
CASE WHEN liad IS NOT NULL AND mean_deg IS NOT NULL THEN [
    _normalised(_leaning(liad, _found)) FOR _found IN [
        list_reduce(
            [0.5::DOUBLE ** _halvings FOR _halvings IN range(1, 21)],
            lambda _guess, _step: _guess - _step * sign(
                list_dot_product(_leaning(liad, _guess), _offsets)),
            0::DOUBLE)
        FOR _offsets IN [[_angle - mean_deg FOR _angle IN liad_angles_deg()]]
    ]
][1] END;

-- By moments, for a density like t ** (alpha - 1) * (1 - t) ** (beta - 1), where t = angle / 90.
-- Null where all leaves share one angle, which no beta fits.
CREATE OR REPLACE MACRO beta_parameters(liad) AS [
    CASE WHEN _m.sd > 1e-3 THEN {
        alpha: _m.mean * (_m.mean * (1 - _m.mean) / _m.sd ** 2 - 1),
        beta: (1 - _m.mean) * (_m.mean * (1 - _m.mean) / _m.sd ** 2 - 1)
    } END
    FOR _m IN [{mean: liad_mean_deg(liad) / 90, sd: liad_sd_deg(liad) / 90}]
][1];

CREATE OR REPLACE MACRO _de_wit_classes() AS
['planophile', 'erectophile', 'plagiophile', 'extremophile', 'uniform', 'spherical'];

CREATE OR REPLACE MACRO de_wit_liad(class) AS liad_from_density([
    CASE class
        WHEN 'planophile' THEN 1 + cos(2 * _slope)
        WHEN 'erectophile' THEN 1 - cos(2 * _slope)
        WHEN 'plagiophile' THEN 1 - cos(4 * _slope)
        WHEN 'extremophile' THEN 1 + cos(4 * _slope)
        WHEN 'uniform' THEN 1
        WHEN 'spherical' THEN sin(_slope)
        ELSE error('The de Wit classes are ' || array_to_string(_de_wit_classes(), ', '))
    END
    FOR _slope IN _radians()
]);

-- The share of the leaves that would have to change their angle.
CREATE OR REPLACE MACRO _distance(liad, other) AS
CASE WHEN len(liad) != len(other) THEN error('A LIAD has 43 probabilities.') ELSE
    list_sum(list_transform(other, lambda _p, _place: abs(_p - liad[_place]))) / 2
END;

CREATE OR REPLACE MACRO de_wit_class(liad) AS CASE WHEN liad IS NOT NULL THEN
    _de_wit_classes()[list_grade_up([
        _distance(liad, _reference)
        FOR _reference IN [de_wit_liad(_name) FOR _name IN _de_wit_classes()]
    ])[1]]
END;

-- The mean of |a + b cos(azimuth)|, which is a leaf's shadow across the beam.
CREATE OR REPLACE MACRO _shadow(a, b) AS
CASE WHEN b <= a THEN a ELSE 2 / pi() * (a * asin(a / b) + sqrt(b * b - a * a)) END;

-- G: the shadow that unit leaf area casts across a beam, if leaves face all azimuths alike.
CREATE OR REPLACE MACRO g_function(liad, zenith_deg) AS CASE WHEN zenith_deg IS NOT NULL THEN
    _expected(liad, [
        _shadow(
            abs(cos(radians(zenith_deg)) * cos(_slope)), abs(sin(radians(zenith_deg))) * sin(_slope)
        )
        FOR _slope IN _radians()
    ])
END;

-- The ratio of horizontal to vertical axis of the ellipsoid whose surface has this mean angle.
-- A polynomial in the mean's logit, within 0.5% from 1.5 to 88.5 degrees and held beyond them.
CREATE OR REPLACE MACRO campbell_chi(liad) AS CASE WHEN liad IS NOT NULL THEN [
    exp(0.4567732 + _u * (-0.8135313 + _u * (0.0005953
        + _u * (-0.007677 + _u * (-0.0000484 + _u * 0.0001719)))))
    FOR _u IN [-ln(90 / least(greatest(liad_mean_deg(liad), 1.5), 88.5) - 1)]
][1] END;

-- The Community Land Model's, for which the leaves' mean cosine is (1 + index) / 2.
CREATE OR REPLACE MACRO ross_goudriaan_index(liad) AS 2 * g_function(liad, 0) - 1;
