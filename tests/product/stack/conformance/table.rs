use std::collections::BTreeMap;

use plangate_store::{
    ports::{Condition, Item, Query, Table, Write},
    schema::{Collection, Key},
};

use super::{Subject, conforms};

fn item(partition: &str, sort: &str, version: &str) -> Item {
    Item {
        key: Key {
            partition: partition.to_owned(),
            sort: sort.to_owned(),
        },
        version: version.to_owned(),
        body: format!("{{\"é\": \"{version}\"}}"),
        indexes: BTreeMap::new(),
        expires: None,
    }
}

fn put(item: &Item, condition: Condition) -> Write {
    Write {
        key: item.key.clone(),
        condition,
        item: Some(item.clone()),
    }
}

fn delete(item: &Item, condition: Condition) -> Write {
    Write {
        item: None,
        ..put(item, condition)
    }
}

/// The sort keys, read in pages of two.
async fn sorts(
    table: &dyn Table,
    collection: &Collection,
    below: Option<&str>,
    descending: bool,
) -> Vec<String> {
    let (mut found, mut next) = (Vec::new(), None::<Key>);
    loop {
        let after = next.as_ref().map(|key| key.sort.as_str());
        let query = Query {
            collection,
            after,
            below,
            limit: 2,
            descending,
        };
        let page = table.query(query).await.unwrap();
        assert!(page.items.len() <= 2);
        found.extend(page.items.into_iter().map(|item| item.key.sort));
        next = page.next;
        if next.is_none() {
            return found;
        }
    }
}

async fn writes(Subject { ports, .. }: Subject) {
    let table = &ports.table;
    let write = async |writes: &[Write]| table.write(writes.to_vec()).await.unwrap();
    let get = async |item: &Item| table.get(&item.key).await.unwrap();
    let has = |version: &str| Condition::HasVersion(version.to_owned());
    let (first, other) = (item("own", "a", "1"), item("own", "b", "1"));
    let second = Item {
        expires: Some(4_000_000_000),
        ..item("own", "a", "2")
    };

    assert!(!write(&[put(&first, has("1"))]).await);
    assert_eq!(get(&first).await, None);
    assert!(write(&[put(&first, Condition::Absent)]).await);
    assert!(!write(&[put(&second, Condition::Absent)]).await);
    assert!(!write(&[put(&other, Condition::None), put(&second, has("0"))]).await);
    assert!(!write(&[delete(&first, has("0"))]).await);
    assert_eq!(
        [get(&first).await, get(&other).await],
        [Some(first.clone()), None]
    );

    assert!(write(&[put(&other, Condition::None), put(&second, has("1"))]).await);
    assert_eq!(get(&first).await, Some(second.clone()));
    assert!(write(&[delete(&second, has("2")), delete(&other, Condition::None)]).await);
    assert_eq!([get(&first).await, get(&other).await], [None, None]);
    assert!(write(&[delete(&other, Condition::None)]).await);
    assert!(write(&[]).await);

    let many =
        |count| (0..count).map(|n| put(&item("many", &format!("{n}"), "1"), Condition::None));
    let huge = Item {
        body: "x".repeat(400 << 10),
        ..first.clone()
    };
    for refused in [
        vec![
            put(&first, Condition::None),
            delete(&first, Condition::None),
        ],
        many(101).collect(),
        vec![put(&huge, Condition::None)],
    ] {
        assert_eq!(
            super::refusal(table.write(refused).await),
            "ValidationException"
        );
    }
    assert!(table.write(many(100).collect()).await.unwrap());
}

async fn reads(Subject { ports, .. }: Subject) {
    let table = &*ports.table;
    for (sort, status) in [
        ("b", "odd"),
        ("é", "even"),
        ("B", "odd"),
        ("10", "odd"),
        ("9", "even"),
    ] {
        let indexes = [("by_status", status.to_owned())].into();
        let listed = Item {
            indexes,
            ..item("own", sort, "1")
        };
        assert!(
            table
                .write(vec![put(&listed, Condition::None)])
                .await
                .unwrap()
        );
    }
    let apart = put(&item("own-too", "a", "1"), Condition::None);
    assert!(table.write(vec![apart]).await.unwrap());

    let all = Collection {
        index: None,
        partition: "own".to_owned(),
    };
    assert_eq!(
        sorts(table, &all, None, false).await,
        ["10", "9", "B", "b", "é"]
    );
    assert_eq!(sorts(table, &all, Some("b"), true).await, ["B", "9", "10"]);
    let odd = Collection {
        index: Some(("by_status", "odd".to_owned())),
        ..all
    };
    assert_eq!(sorts(table, &odd, None, true).await, ["b", "B", "10"]);
    let unlisted = put(&item("own", "B", "2"), Condition::None);
    assert!(table.write(vec![unlisted]).await.unwrap());
    assert_eq!(sorts(table, &odd, None, false).await, ["10", "b"]);

    let (mut own, mut next) = (0, None);
    loop {
        let page = table.scan(next.as_ref()).await.unwrap();
        own += page
            .items
            .iter()
            .filter(|item| item.key.partition.starts_with("own"))
            .count();
        next = page.next;
        if next.is_none() {
            break;
        }
    }
    assert_eq!(own, 6);
}

#[test]
fn a_commit_is_whole_or_nothing_and_has_dynamodbs_limits() {
    conforms(writes);
}

#[test]
fn queries_go_by_bytes_in_pages_and_an_index_follows_its_items() {
    conforms(reads);
}
