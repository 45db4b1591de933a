//! Files that are cut short, that lie, or that would decode to far more than they hold.

use luxel::export::OnnxModel;
use luxel::prelude::*;

use crate::graphs::{graph, node, proto};
use crate::{assert_refused, run};

/// A field of bytes, as Protocol Buffers encode it.
fn field(number: u8, payload: &[u8]) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    prost::encode_length_delimiter(payload.len(), &mut bytes).unwrap();
    [&bytes, payload].concat()
}

fn adding() -> proto::Graph {
    graph("x", [node("Add", "x w", "y")], "y").with("w", [1.0, 2.0])
}

#[test]
fn no_truncated_file_loads() {
    let file = adding().file(21);
    for len in 0..file.len() {
        assert_eq!(OnnxModel::from_bytes(&file[..len]).unwrap_err().kind(), ErrorKind::Format);
    }
}

#[test]
fn a_length_past_the_end_is_refused() {
    let file = [7 << 3 | 2, 0xff, 0xff, 0xff, 0xff, 0x0f, 0];
    assert_refused(
        OnnxModel::from_bytes(&file),
        "a field takes 4294967295 bytes, but the rest has only 1",
    );
}

#[test]
fn dimensions_must_agree_with_the_data() {
    let cases: [(&[i64], _, _); 6] = [
        (&[3], None, "shape [3] needs 3 elements, got 2"),
        (&[1 << 30], None, "needs 1073741824 elements, got 2"),
        (&[2], Some(vec![0; 7]), "float [2] needs 8 bytes, got 7"),
        (&[-2], None, "a length cannot be -2"),
        (&[1 << 62, 4, 0], None, "beyond the limit"),
        (&[1; 33], None, "at most 32 axes"),
    ];
    for (dims, raw, message) in cases {
        let mut lying = adding();
        lying.initializer[0].dims = dims.to_vec();
        lying.initializer[0].raw_data = raw.map(Into::into);
        assert_refused(lying.load(), message);
    }
}

#[test]
fn millions_of_empty_messages_are_not_decoded() {
    let [nodes, attributes] = [1, 5].map(|number| field(number, &[]).repeat(2_000_000));
    for graph in [nodes, field(1, &attributes)] {
        assert_refused(OnnxModel::from_bytes(&field(7, &graph)), "the limit for its length");
    }
}

#[test]
fn a_graph_of_many_small_nodes_is_within_the_limit() -> Result<()> {
    let nodes =
        (0..100_000).map(|index| node("Identity", &index.to_string(), &(index + 1).to_string()));
    let model = graph("0", Vec::from_iter(nodes), "100000").load()?;
    assert_eq!(run(&model, &7.0.into())?.item()?, 7.0);
    Ok(())
}

#[test]
fn nesting_is_allowed_up_to_its_limit() -> Result<()> {
    let nested = |depth: usize| {
        let innermost = graph("", [node("Neg", "x", "y")], "y");
        let around = |inner, _| {
            let choice = node("If", "holds", "y")
                .graph("then_branch", inner)
                .graph("else_branch", graph("", [], "x"));
            graph("", [node("Equal", "x x", "holds"), choice], "y")
        };
        proto::Graph { input: adding().input, ..(0..depth).fold(innermost, around) }
    };
    let model = nested(16).load()?;
    assert_eq!(compile(move |x| run(&model, x)).call(&Tensor::from(1.0))?.item()?, -1.0);
    assert_refused(nested(17).load(), "subgraphs nest more than 16 deep");
    let abyss = (0..3000).fold(Vec::new(), |inner, _| field(1, &field(5, &field(6, &inner))));
    assert_refused(OnnxModel::from_bytes(&field(7, &abyss)), "subgraphs nest more than 16 deep");
    Ok(())
}
