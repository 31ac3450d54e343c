#pragma once

// A FIFO. Each byte written to it is an ibv_event_type that the port raises.
#define VERBS_EVENTS_VARIABLE "VERBS_STUB_EVENTS"
