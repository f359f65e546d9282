// The tests of this folder use these public names without their namespaces.
#pragma once

#include "programs/nfs3/numbers.h"
#include "rdmarpc/nfs.h"

namespace rdmarpc::nfs3 {

using rdmarpc::fs::acts_as_callers;
using rdmarpc::fs::BackendKind;
using rdmarpc::fs::default_state_directory;
using rdmarpc::fs::export_path;
using rdmarpc::fs::ExportOptions;
using rdmarpc::fs::Squash;
using rdmarpc::nfs::check;
using rdmarpc::nfs::Service;
using rdmarpc::nfs::ServiceOptions;

}  // namespace rdmarpc::nfs3
