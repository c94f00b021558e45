// The program's steady clock, which moves only when the main thread sleeps or looks at it.
#pragma once

namespace hpinfer::rehearsal {

double now_s();
/// Does nothing if that time has passed.
void sleep_until(double time_s);

}  // namespace hpinfer::rehearsal
