/* A job in each other engine's words: {"spec", "arguments", "gpu_arguments", "lists_gpus"}. */
#include "backend/engine/script.h"
#include "fuzz.h"

static json_t *make_engine(const char *kind, const json_t *input)
{
    static const char *const templates[] = { "arguments", "gpu_arguments" };
    json_t *engine = json_pack("{ss ss ss}", "name", "far", "kind", kind, "image", "debian");
    for (size_t i = 0; i < COUNT_OF(templates); i++) {
        AUTO_STRV struct strv words = { 0 };
        if (json_to_strv(json_object_get(input, templates[i]), &words))
            json_object_set_new(engine, templates[i], json_from_strv(&words));
    }
    if (json_get_bool(input, "lists_gpus"))
        json_object_set_new(engine, "gpus",
                            json_pack("[{ss ss si sI}]", "name", "A100", "type", "a100",
                                      "capability", 8, "mem", (json_int_t)(40 * GIB)));
    return engine;
}

static void translate(const json_t *engine, const struct spec *spec)
{
    struct launch launch = { .id = 7, .attempt = 1, .spec = spec, .task = NO_TASK };
    struct engine_job job = { engine, &launch, "t1-7-abcdefgh", "t1-", "/spool/t1-7-abcdefgh" };
    AUTO(submission_free) struct submission submission = { 0 };
    AUTO_STRBUF struct strbuf script = { 0 };
    struct error err;
    if (engine_translate(&job, &submission, &err) == 0 && !submission.manifest)
        script_write(&job, &script);
}

void fuzz(const char *input, size_t size)
{
    AUTO_JSON json_t *json = json_loadb(input, size, 0, NULL);
    AUTO(spec_free) struct spec spec = { 0 };
    struct error err;
    if (spec_from_json(json_object_get(json, "spec"), &spec, &err) < 0)
        return;
    parts_raise_needs(&spec.parts, &spec.needs);
    if (needs_complete(&spec.needs, &(struct needs_defaults){ 0 }, &err) < 0 ||
        parts_settle_needs(&spec.parts, &spec.needs, &err) < 0)
        return;
    for (size_t i = 0; engine_drivers[i]; i++) {
        AUTO_JSON json_t *engine = make_engine(engine_drivers[i]->kind, json);
        translate(engine, &spec);
    }
}
