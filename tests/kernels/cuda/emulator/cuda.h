// Stands in for the two calls of the driver that hpinfer makes.
#pragma once

enum CUresult { CUDA_SUCCESS };
using CUdevice = int;

struct CUuuid {
  char bytes[16];
};

extern "C" {
CUresult cuDeviceGet(CUdevice* device, int ordinal);
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device);
}
