#include "tests/fuzz/script.h"

#include "tests/fuzz/rig.h"

/* Takes the bytes up to the next mark from the front of `from`. */
static struct script cut(struct script *from, const char *mark)
{
    const uint8_t *found = memmem(from->at, (size_t)(from->end - from->at), mark, strlen(mark));
    const struct script front = {from->at, found ? found : from->end};
    from->at = found ? found + strlen(mark) : from->end;
    return front;
}

static size_t size_of(struct script bytes)
{
    return (size_t)(bytes.end - bytes.at);
}

static struct slice repeated(struct hub *hub, struct script bytes, size_t times)
{
    const size_t size = size_of(bytes);
    if (size == 0)
        return (struct slice){0};
    const struct slice slice = hub_alloc(hub, size * times);
    REQUIRE(slice.blob);
    for (size_t i = 0; i < times; i++)
        memcpy(slice.data + i * size, bytes.at, size);
    return slice;
}

static void decode(struct step *step, uint8_t kind, struct script bytes)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&wire__frame__descriptor, kind);
    if (!field || !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
        return;
    step->message = protobuf_c_message_unpack(field->descriptor, NULL, size_of(bytes), bytes.at);
    step->frame.body_case = kind;
    *(ProtobufCMessage **)((char *)&step->frame + field->offset) = step->message;
}

bool script_next(struct script *script, struct hub *hub, struct step *step)
{
    struct script bytes = cut(script, SCRIPT_STEP);
    if (size_of(bytes) < 2 || script->steps++ == SCRIPT_MAX_STEPS)
        return false;
    *step = (struct step){.control = *bytes.at++, .frame = WIRE__FRAME__INIT};
    const uint8_t kind = *bytes.at++;
    decode(step, kind, cut(&bytes, SCRIPT_PART));
    const size_t times = step->control & CONTROL_INFLATE ? HUB_SHARE_BYTES / 4 : 1;
    step->attachments.data = repeated(hub, cut(&bytes, SCRIPT_PART), times);
    step->attachments.offsets = repeated(hub, bytes, 1);
    return true;
}

void step_send(struct step *step, struct link *link)
{
    if (link && step->message)
        link_send_batch(link, &step->frame, &step->attachments);
    message_free(step->message);
    batch_release(&step->attachments);
}
