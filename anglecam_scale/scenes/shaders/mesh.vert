#version 330
// Places a vertex in the camera's frame, or in the sun's when SHADOW_PASS is defined.

uniform mat3 axes;
uniform vec3 eye;
uniform vec2 zoom;
uniform mat3 sun_axes;

in vec3 in_point;
in vec2 in_uv;
out vec2 uv;

#ifdef SHADOW_PASS
void main() {
    uv = in_uv;
    gl_Position = vec4(in_point * sun_axes, 1.0);
}
#else
in vec3 in_normal;
in vec3 in_along;
in vec4 in_colour;  // RGB, and the share of the sky in sight
in float in_blade;
out vec3 point;
out vec3 normal;
flat out vec3 along;
flat out vec4 colour;
flat out float blade;

const float NEAR = 0.1;

void main() {
    uv = in_uv;
    point = in_point;
    normal = in_normal;
    along = in_along;
    colour = in_colour;
    blade = in_blade;
    vec3 seen = (in_point - eye) * axes;
    gl_Position = vec4(seen.xy * zoom, seen.z - 2.0 * NEAR, seen.z);
}
#endif
