//! Provisioners that a pull request renames or removes.

use crate::fixtures::renames::moved_and_then_removed;

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_moved_folder_is_previewed_against_its_old_state_and_renamed_on_merge_and_a_removed_one_is_named()
 {
    moved_and_then_removed();
}
