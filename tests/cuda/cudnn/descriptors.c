/* The stand-in's API: descriptors are lists of attributes. */
#include "stand_in.h"

/* Every graph is offered these, in this order. */
enum { UNREPEATABLE_ENGINE, BROKEN_ENGINE, GOOD_ENGINE, ENGINES };

struct cudnnContext {
    cudaStream_t stream;
};

static bool behaves(const char *how) {
    const char *setting = getenv("EMULATED_CUDNN");
    return setting && !strcmp(setting, how);
}

const Attribute *attribute_of(const Described *described, cudnnBackendAttributeName_t name) {
    static const Attribute unset;
    for (int i = 0; i < described->attribute_count; i++)
        if (described->attributes[i].name == name)
            return &described->attributes[i];
    return &unset;
}

int64_t number_of(const Described *described, cudnnBackendAttributeName_t name) {
    return attribute_of(described, name)->values[0];
}

const Described *linked_to(const Described *described, cudnnBackendAttributeName_t name,
                           int64_t index) {
    const Described *other;
    memcpy(&other, &attribute_of(described, name)->values[index], sizeof(void *));
    return other;
}

/* ---- The library ---- */

size_t cudnnGetVersion(void) {
    return behaves("old") ? 90100 : CUDNN_VERSION;
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED
               ? "CUDNN_STATUS_NOT_SUPPORTED"
               : "another status";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    if (behaves("h100") && h100_start() != CUDNN_STATUS_SUCCESS)
        return CUDNN_STATUS_NOT_INITIALIZED;
    return (*handle = calloc(1, sizeof **handle)) ? CUDNN_STATUS_SUCCESS
                                                  : CUDNN_STATUS_INTERNAL_ERROR;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

/* ---- Descriptors ---- */

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor) {
    if (behaves("h100"))
        return h100_create(descriptorType, descriptor);
    Described *described = *descriptor = calloc(1, sizeof *described);
    if (!described)
        return CUDNN_STATUS_INTERNAL_ERROR;
    described->type = descriptorType;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    if (behaves("h100"))
        return h100_destroy(descriptor);
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

static int64_t value_at(cudnnBackendAttributeType_t type, const void *values, int64_t index) {
    int64_t wide;
    switch (type) {
    case CUDNN_TYPE_BOOLEAN: return ((const bool *)values)[index];
    case CUDNN_TYPE_FLOAT: return (int64_t)((const float *)values)[index];
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
        memcpy(&wide, (const int64_t *)values + index, sizeof wide);
        return wide;
    default: return ((const int *)values)[index];
    }
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements) {
    if (behaves("h100"))
        return h100_set(descriptor, attributeName, attributeType, elementCount, arrayOfElements);
    Described *described = descriptor;
    if (described->is_final || described->attribute_count == MOST_ATTRIBUTES ||
        elementCount > MOST_VALUES)
        return CUDNN_STATUS_BAD_PARAM;
    Attribute *attribute = &described->attributes[described->attribute_count++];
    *attribute = (Attribute){attributeName, elementCount, .type = attributeType};
    for (int64_t i = 0; i < elementCount; i++) {
        attribute->values[i] = value_at(attributeType, arrayOfElements, i);
        if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR &&
            !linked_to(described, attributeName, i)->is_final)
            return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    }
    return CUDNN_STATUS_SUCCESS;
}

static int64_t engine_of(const Described *config) {
    return number_of(config, CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    if (behaves("h100"))
        return h100_finalize(descriptor);
    Described *described = descriptor;
    if (described->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
        engine_of(linked_to(described, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 0)) ==
            BROKEN_ENGINE)
        return CUDNN_STATUS_NOT_SUPPORTED;
    const Attribute *strides = attribute_of(described, CUDNN_ATTR_TENSOR_STRIDES);
    for (int64_t i = 0; i < strides->count; i++)
        if (strides->values[i] <= 0 ||
            attribute_of(described, CUDNN_ATTR_TENSOR_DIMENSIONS)->values[i] <= 0)
            return CUDNN_STATUS_BAD_PARAM;
    described->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

/* ---- Engines. A configuration and its engine are the same thing here ---- */

static int64_t list_engines(const Described *heuristic, Described **configs, int64_t room) {
    int64_t count = behaves("planless") ? 0 : th_min_int(room, ENGINES);
    int64_t graph = number_of(heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    for (int64_t i = 0; i < count; i++)
        *configs[i] = (Described){configs[i]->type,
                                  true,
                                  2,
                                  {{CUDNN_ATTR_ENGINE_GLOBAL_INDEX, 1, {i}},
                                   {CUDNN_ATTR_ENGINE_OPERATION_GRAPH, 1, {graph}}}};
    return count;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements) {
    if (behaves("h100"))
        return h100_get(descriptor, attributeName, attributeType, requestedElementCount,
                        elementCount, arrayOfElements);
    const Described *described = descriptor;
    if (!described->is_final)
        return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    *elementCount = 1;
    switch (attributeName) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
        *elementCount = list_engines(described, arrayOfElements, requestedElementCount);
        break;
    case CUDNN_ATTR_ENGINECFG_ENGINE: **(Described **)arrayOfElements = *described; break;
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
        *(cudnnBackendNumericalNote_t *)arrayOfElements =
            engine_of(described) == UNREPEATABLE_ENGINE ? CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC
                                                        : CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
        break;
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE: *elementCount = 0; break;
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
        *(int64_t *)arrayOfElements = STAND_IN_WORKSPACE;
        break;
    default: return CUDNN_STATUS_NOT_SUPPORTED;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
    const Described *plan = executionPlan, *pack = variantPack;
    if (behaves("h100")) {
        emulator_trace("cudnn was given a variant pack");
        return CUDNN_STATUS_NOT_SUPPORTED;
    }
    if (!plan->is_final || !pack->is_final || !handle->stream)
        return CUDNN_STATUS_BAD_PARAM;
    const Described *config = linked_to(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 0);
    emulator_trace("cudnn run%s", engine_of(config) == UNREPEATABLE_ENGINE ? " unrepeatably" : "");
    return queue_graph(handle->stream, linked_to(config, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, 0),
                       pack);
}
