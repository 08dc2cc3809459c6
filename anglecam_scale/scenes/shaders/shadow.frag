#version 330
// Only depth is kept; the texture cuts each leaf's outline.

uniform sampler2D albedo;
in vec2 uv;

void main() {
    if (textureLod(albedo, uv, 0.0).a < 0.5) discard;
}
