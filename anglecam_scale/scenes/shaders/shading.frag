#version 330
// A thin surface lit from both sides by sun, sky and a lamp at the camera.

uniform sampler2D albedo, slopes, shadows;
uniform mat3 sun_axes;
uniform vec3 eye, sun_direction, sun_colour, sky_direction, sky_colour, bounce_colour;
uniform float penumbra, dapple, lamp, night;
uniform float gloss, sharpness, translucency, pale_underside, infrared;

in vec2 uv;
in vec3 point;
in vec3 normal;
flat in vec3 along;
flat in vec4 colour;
flat in float blade;
layout(location = 0) out vec4 radiance_and_depth;
layout(location = 1) out float blade_number;

vec3 sky(vec3 direction, float edge) {
    float height = dot(direction, sky_direction);
    return mix(bounce_colour, sky_colour * colour.a, smoothstep(-edge, 0.3 + edge, height))
        * (0.35 + 0.65 * colour.a);
}

float sunlight() {
    vec3 lit = point * sun_axes * 0.5 + 0.5;
    float turn = 6.283 * fract(52.98 * fract(dot(gl_FragCoord.xy, vec2(0.0671, 0.00584))));
    vec2 step_ = vec2(cos(turn), sin(turn)) * penumbra * 0.4;
    float depth = lit.z - 0.0015 - 0.15 * penumbra;
    float open = step(depth, texture(shadows, lit.xy + step_).r)
        + step(depth, texture(shadows, lit.xy - 0.7 * step_).r)
        + step(depth, texture(shadows, lit.xy + 0.4 * vec2(-step_.y, step_.x)).r);
    if (max(abs(lit.x - 0.5), abs(lit.y - 0.5)) > 0.49 || lit.z > 0.99) open = 2.4;
    vec2 wave = lit.xy * 24.0 + sun_direction.xy * 50.0;
    float gaps = 0.5 + 0.5 * sin(wave.x + 2.0 * sin(wave.y * 0.8)) * sin(wave.y + 1.7 * sin(wave.x));
    return open / 3.0 * smoothstep(dapple - 0.12, dapple, gaps);
}

void main() {
    vec4 texel = texture(albedo, uv, -0.8);
    if (texel.a < 0.5) discard;
    vec3 to_eye = eye - point;
    float range = length(to_eye);
    vec3 view = to_eye / range;

    vec2 slope = texture(slopes, uv).xy;
    vec3 n = normalize(normal);
    bool underside = dot(n, view) < 0.0;
    n = normalize(n - slope.x * cross(along, n) - slope.y * along);
    vec3 base = texel.rgb * texel.rgb * sqrt(sqrt(texel.rgb)) * colour.rgb;
    // Blotches at two scales, so that no two leaves and no two tiles of ground look the same.
    vec3 wave = sin(point * 31.0 + 2.0 * sin(point.yzx * 23.0));
    vec3 swell = sin(point * 3.1 + 2.0 * sin(point.zxy * 1.7));
    base *= 1.0 + 0.06 * (wave.x + wave.y + wave.z) * step(0.01, translucency)
        + 0.13 * (swell.x + swell.y + swell.z);
    vec3 through = translucency * base * vec3(1.25, 1.2, 0.35);
    float shine = gloss;
    if (underside) {
        n = -n;
        base = mix(base, vec3(1.25, 1.45, 1.0) * base.g, pale_underside);
        shine *= 0.35;
    }
    base = mix(base, vec3(base.g + infrared * texel.g * 2.0), night);

    vec3 sun = sun_colour * sunlight();
    float towards_sun = dot(n, sun_direction);
    float facing = max(dot(n, view), 0.0);
    float lamplight = lamp * dot(eye, eye) / (range * range);
    vec3 light = base * (sky(n, 0.9) + sun * max(towards_sun, 0.0)
        + lamplight * (facing + 0.25 * translucency));
    light += through * (0.7 * sky(-n, 0.9) + sun * max(-towards_sun, 0.0));

    // At a grazing angle a leaf mirrors the sky, which is much of how level leaves look.
    float grazing = (1.0 - facing) * (1.0 - facing);
    light += shine * (0.05 + 0.3 * grazing * grazing) * sky(reflect(-view, n), 0.3);
    float highlight = pow(max(dot(n, normalize(view + sun_direction)), 0.0), sharpness);
    light += shine * (0.02 + 0.003 * sharpness) * (1.0 + 2.0 * grazing)
        * (sun * highlight * clamp(4.0 * towards_sun, 0.0, 1.0) * 0.7
            + lamplight * pow(facing, sharpness));

    radiance_and_depth = vec4(light, range);
    blade_number = blade;
}
