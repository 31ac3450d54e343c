#pragma once

namespace sacache::demo {

// On a fabric of its own, since whole tables need another way to OpenSM than the simulator's.
void show_published_tables(int fabric_size);

} // namespace sacache::demo
